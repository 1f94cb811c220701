#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <tuple>

#include "core/fail.h"
#include "formats/json.h"
#include "formats/storage.h"

namespace roost::formats {
namespace {

constexpr int64_t length_bytes = 8;
constexpr uint64_t longest_header = 100'000'000;

constexpr std::array<std::pair<std::string_view, DType>, 20> dtypes{{
    {"BOOL", DType::Bool},
    {"U8", DType::UInt8},
    {"I8", DType::Int8},
    {"U16", DType::UInt16},
    {"I16", DType::Int16},
    {"U32", DType::UInt32},
    {"I32", DType::Int32},
    {"U64", DType::UInt64},
    {"I64", DType::Int64},
    {"F16", DType::Float16},
    {"BF16", DType::BFloat16},
    {"F32", DType::Float32},
    {"F64", DType::Float64},
    {"C64", DType::Complex64},
    {"F8_E4M3", DType::Float8E4M3FN},
    {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"F8_E5M2", DType::Float8E5M2},
    {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"F8_E8M0", DType::Float8E8M0},
    {"F4", DType::Float4E2M1Pair},
}};

DType dtype_named(const File& file, const std::string& tensor, const std::string& name) {
  for (const auto& [known, dtype] : dtypes) {
    if (known == name) return dtype;
  }
  fail<FormatError>("'{}' is newer than this reader, or corrupt: the tensor '{}' has the unknown dtype '{}'",
                    file.name(), tensor, name);
}

LazyTensor read_entry(const std::shared_ptr<const File>& file, int64_t data_offset, const std::string& name,
                      const Json& entry) {
  const std::string corrupt = fmt::format("'{}' is corrupt at the tensor '{}'", file->name(), name);
  const DType dtype = dtype_named(*file, name, entry.at("dtype").get<std::string>());
  Extents shape = integers(entry.at("shape"));
  const Extents range = integers(entry.at("data_offsets"));
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0] || range[1] > INT64_MAX - data_offset)
    fail<FormatError>("{}: expected a start and an end, found {}", corrupt, to_string(range));
  if (dtype == DType::Float4E2M1Pair) {
    if (shape.empty() || shape.back() % 2 != 0)
      fail<FormatError>("{}: F4 needs an even last axis, found {}", corrupt, to_string(shape));
    shape.back() /= 2;
  }
  const Record record{file, fmt::format("the tensor '{}'", name), data_offset + range[0],
                      range[1] - range[0]};
  LazyTensor tensor = lazy_tensor(record, dtype, std::move(shape));
  check_view(tensor, corrupt);
  if (const int64_t bytes = Tensor::view(nullptr, dtype, tensor.shape).byte_count(); bytes != record.bytes)
    fail<FormatError>("{}: its shape takes {} bytes, but its range has {}", corrupt, bytes, record.bytes);
  file->check_range(record.offset, record.bytes, record.name);
  return tensor;
}

void check_coverage(const File& file, const Safetensors& contents) {
  std::vector<const Record*> records;
  for (const auto& [name, tensor] : contents.tensors) records.push_back(&tensor.storage->record());
  std::ranges::sort(records, {},
                    [](const Record* record) { return std::tie(record->offset, record->bytes); });
  int64_t end = contents.data_offset;
  for (const Record* record : records) {
    if (record->offset != end) {
      fail<FormatError>("'{}' is corrupt: {} should start at byte {}, but starts at {}", file.name(),
                        record->name, end, record->offset);
    }
    end += record->bytes;
  }
  if (end != file.size())
    fail<FormatError>("'{}' is corrupt: {} bytes follow its last tensor", file.name(), file.size() - end);
}

}  // namespace

bool is_safetensors(const File& file) {
  const std::string head = file.head(length_bytes + 1);
  return head.size() > length_bytes && head.back() == '{' && head[length_bytes - 1] == '\0';
}

Safetensors read_safetensors(const std::shared_ptr<const File>& file) {
  uint64_t length = 0;
  file->check_range(0, length_bytes, "the header's length");
  file->read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > longest_header) {
    fail<FormatError>("'{}' is corrupt: a safetensors header has at most {} bytes, but this one claims {}",
                      file->name(), longest_header, length);
  }
  const auto header_bytes = static_cast<int64_t>(length);
  file->check_range(length_bytes, header_bytes, "the header");
  Safetensors contents;
  contents.data_offset = length_bytes + header_bytes;
  with_json(file->read(length_bytes, header_bytes), *file, "its header", [&](const Json& header) {
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name != "__metadata__") {
        contents.tensors.emplace(name, read_entry(file, contents.data_offset, name, entry));
      } else if (!entry.is_null()) {
        for (const auto& [key, text] : entry.get_ref<const Json::object_t&>())
          contents.metadata.emplace(key, text.get<std::string>());
      }
    }
  });
  check_coverage(*file, contents);
  return contents;
}

std::optional<std::string_view> safetensors_name(DType dtype) {
  for (const auto& [name, known] : dtypes) {
    if (known == dtype) return name;
  }
  return std::nullopt;
}

}  // namespace roost::formats
