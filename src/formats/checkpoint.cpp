#include "roost/checkpoint.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text.h"
#include "formats/safetensors.h"
#include "formats/shards.h"
#include "formats/torch_file.h"
#include "formats/zip.h"

namespace roost {
namespace {

using formats::File;

[[noreturn]] void refuse(const File& file) {
  constexpr size_t tar_mark = 257;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kinds{{
      {"\x1f\x8b", "is compressed with gzip; unpack it first"},
      {"\x28\xb5\x2f\xfd", "is compressed with Zstandard; unpack it first"},
      {"GGUF", "is a GGUF file"},
      {"\x89HDF", "is an HDF5 file"},
      {"\x93NUMPY", "is a NumPy array"},
      {"<", "is a web page, as a failed download leaves"},
      {"\x80", "is truncated, or a plain pickle that torch.save did not write"},
  }};
  const std::string head = file.head(tar_mark + 5);
  std::string_view found = head.size() <= 8 ? "is truncated" : "is corrupt or of another kind";
  for (const auto& [start, description] : kinds) {
    if (head.starts_with(start)) found = description;
  }
  if (head.size() > tar_mark && head.substr(tar_mark) == "ustar")
    found = "is a tar archive; unpack it, or save it again if PyTorch 0.1 wrote it";
  fail<FormatError>("'{}' must be a PyTorch checkpoint, a safetensors file or an index of shards, but it {}",
                    file.name(), found);
}

class Reader {
 public:
  Checkpoint read(const std::filesystem::path& path) {
    std::error_code ignored;
    const std::vector paths =
        std::filesystem::is_directory(path, ignored) ? formats::files_in_folder(path) : std::vector{path};
    LazyTensorMap tensors;
    if (paths.size() > 1) {
      for (const std::filesystem::path& shard : paths) {
        LazyTensorMap more = read_shard(shard);
        tensors.merge(more);
        if (!more.empty())
          fail<FormatError>("'{}' has the tensor '{}' in two shards", path.string(), more.begin()->first);
      }
      return finish(dictionary_of(tensors));
    }
    const auto file = File::open(paths[0]);
    if (!formats::is_json(*file)) return finish(read_file(file));
    for (const auto& [shard, names] : formats::read_index(*file)) {
      LazyTensorMap held = read_shard(shard);
      for (const std::string& name : names) {
        if (!tensors.insert(held.extract(name)).inserted)
          fail<FormatError>("'{}' lacks the tensor '{}' that its index says it has", shard.string(), name);
      }
    }
    return finish(dictionary_of(tensors));
  }

  std::deque<Saved>& values() { return *values_; }

 private:
  Checkpoint finish(const Saved& root) { return {values_, root, std::move(metadata_)}; }

  const Saved& dictionary_of(const LazyTensorMap& tensors) {
    Saved::Dictionary dictionary;
    for (const auto& [name, tensor] : tensors)
      dictionary.pairs.emplace_back(&values_->emplace_back(Saved{name}),
                                    &values_->emplace_back(Saved{tensor}));
    return values_->emplace_back(Saved{std::move(dictionary)});
  }

  const Saved& read_file(const std::shared_ptr<const File>& file) {
    if (formats::is_legacy_checkpoint(*file)) return formats::read_legacy_checkpoint(file, *values_);
    if (formats::is_zip(*file)) return formats::read_zip_checkpoint(file, *values_);
    if (!formats::is_safetensors(*file)) refuse(*file);
    formats::Safetensors contents = formats::read_safetensors(file);
    metadata_.merge(contents.metadata);
    return dictionary_of(contents.tensors);
  }

  LazyTensorMap read_shard(const std::filesystem::path& path) {
    return Checkpoint(values_, read_file(File::open(path))).tensors();
  }

  std::shared_ptr<std::deque<Saved>> values_ = std::make_shared<std::deque<Saved>>();
  Checkpoint::Metadata metadata_;
};

/// The device itself if it is here, or the first of its kind if it has no index.
std::optional<Device> present(const Device& device) {
  if (device.is_host()) return device;
  for (const Device& other : devices()) {
    if (other == device || (other.kind() == device.kind() && device.index() == Device::unspecified))
      return other;
  }
  return std::nullopt;
}

Device destination(const Device& saved, const CheckpointOptions& options) {
  const std::optional<Device> asked = options.map_location ? options.map_location(saved) : std::nullopt;
  Device wanted = asked.value_or(saved);
  if (options.fake || wanted.kind() == "meta") return wanted;
  const std::optional<Device> found = present(wanted);
  if (!found && asked) {
    fail<DeviceError>("map_location asks for {}, but the devices here are {}", to_string(wanted),
                      join(devices(), ", ", [](const Device& device) { return to_string(device); }));
  }
  return found.value_or(Device());
}

}  // namespace

Checkpoint load_checkpoint(const std::filesystem::path& path, const CheckpointOptions& options) {
  Reader reader;
  Checkpoint checkpoint = reader.read(path);
  std::map<Device, Device> destinations;
  for (Saved& saved : reader.values()) {
    auto* tensor = std::get_if<LazyTensor>(&saved.value);
    if (!tensor) continue;
    if (tensor->is_fake) {
      tensor->device = tensor->saved_device;
      continue;
    }
    const auto [entry, is_new] = destinations.try_emplace(tensor->saved_device);
    if (is_new) entry->second = destination(tensor->saved_device, options);
    tensor->device = entry->second;
    tensor->is_fake = options.fake || tensor->device.kind() == "meta";
  }
  return checkpoint;
}

}  // namespace roost
