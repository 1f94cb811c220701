#include "formats/pt2.h"

#include <array>

#include "formats/json.h"
#include "formats/torch_pickle.h"
#include "formats/zip.h"

namespace roost::formats {
namespace {

constexpr std::string_view newest_archive_version = "0";
/// Where PyTorch 2.7 and earlier put the program.
constexpr std::string_view old_program = "serialized_exported_program.json";

constexpr std::array<std::pair<int64_t, DType>, 21> dtypes{{
    {1, DType::UInt8},           {2, DType::Int8},
    {3, DType::Int16},           {4, DType::Int32},
    {5, DType::Int64},           {6, DType::Float16},
    {7, DType::Float32},         {8, DType::Float64},
    {9, DType::Complex32},       {10, DType::Complex64},
    {11, DType::Complex128},     {12, DType::Bool},
    {13, DType::BFloat16},       {28, DType::UInt16},
    {29, DType::Float8E4M3FN},   {30, DType::Float8E5M2},
    {31, DType::Float8E4M3FNUZ}, {32, DType::Float8E5M2FNUZ},
    {33, DType::Float8E8M0},     {34, DType::UInt32},
    {35, DType::UInt64},
}};

Extents fixed_sizes(const Json& sizes) {
  Extents values;
  for (const Json& size : elements(sizes)) values.push_back(integer(size.at("as_int")));
  return values;
}

/// `folder` has the payloads and, as `config`, their description.
LazyTensorMap read_payloads(const Zip& zip, const std::string& folder, const std::string& config,
                            bool big_endian) {
  LazyTensorMap tensors;
  std::map<std::string, std::shared_ptr<Storage>> storages;
  with_json(zip.record(folder + config).text(), *zip.file(), config, [&](const Json& contents) {
    for (const auto& [name, payload] : contents.at("config").get_ref<const Json::object_t&>()) {
      if (payload.at("use_pickle").get<bool>()) continue;
      const Json& meta = payload.at("tensor_meta");
      LazyTensor tensor = meta_tensor(pt2_dtype(meta.at("dtype")), fixed_sizes(meta.at("sizes")),
                                      fixed_sizes(meta.at("strides")));
      const Record record = zip.record(folder + payload.at("path_name").get<std::string>());
      // A fake tensor has an empty payload.
      if (record.bytes > 0 || std::ranges::count(tensor.shape, 0) > 0) {
        tensor.storage = storages.try_emplace(record.name, std::make_shared<Storage>(record)).first->second;
        if (big_endian) tensor.storage->swap_as(tensor.dtype);
        tensor.storage_offset = integer(meta.at("storage_offset").at("as_int"));
        tensor.is_fake = false;
      }
      tensor.saved_device = saved_device(pt2_device(meta.at("device")));
      check_view(tensor, fmt::format("'{}' is corrupt at the tensor '{}'", zip.file()->name(), name));
      tensors.emplace(name, std::move(tensor));
    }
  });
  return tensors;
}

}  // namespace

DType pt2_dtype(const Json& number) {
  for (const auto& [known, dtype] : dtypes) {
    if (known == integer(number)) return dtype;
  }
  fail<FormatError>("the exported program is newer than this reader: its dtype {} is unknown",
                    integer(number));
}

std::string pt2_device(const Json& device) {
  const auto kind = device.at("type").get<std::string>();
  const bool has_index = device.contains("index") && !device["index"].is_null();
  return has_index ? fmt::format("{}:{}", kind, integer(device["index"])) : kind;
}

bool is_pt2(const std::filesystem::path& path) {
  const auto file = File::open(path);
  if (!is_zip(*file)) return false;
  const Zip zip(file);
  return zip.folder_with("archive_format") || zip.folder_with(old_program);
}

Pt2 read_pt2(const std::filesystem::path& path) {
  const auto file = File::open(path);
  const std::string expected =
      fmt::format("'{}' must be an exported program from torch.export.save", file->name());
  if (!is_zip(*file)) fail<FormatError>("{}, but it is no zip archive", expected);
  const Zip zip(file);
  const std::optional<std::string> folder = zip.folder_with("archive_format");
  if (zip.folder_with(old_program) || (folder && zip.has(*folder + "data/weights/model.pt")))
    fail<FormatError>("'{}' is in a format older than PyTorch 2.9's; export and save the model again",
                      file->name());
  if (!folder) fail<FormatError>("{}, but it is a zip archive of {}", expected, zip.summary());
  if (const std::string version = zip.record(*folder + "archive_version").text();
      version != newest_archive_version) {
    fail<FormatError>(
        "'{}' is newer than this reader: its archive version is {:.20}, and the last known is {}",
        file->name(), version, newest_archive_version);
  }
  if (!zip.has(*folder + "models/model.json"))
    fail<FormatError>("{}, but it has no program called 'model'; AOTInductor's packages hold only code",
                      expected);
  const bool big_endian = zip.is_big_endian(*folder);
  return {file, zip.record(*folder + "models/model.json").text(),
          read_payloads(zip, *folder + "data/weights/", "model_weights_config.json", big_endian),
          read_payloads(zip, *folder + "data/constants/", "model_constants_config.json", big_endian)};
}

}  // namespace roost::formats
