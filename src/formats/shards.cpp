#include "formats/shards.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/text.h"
#include "formats/json.h"

namespace roost::formats {
namespace {

namespace fs = std::filesystem;

constexpr int64_t longest_index = 100'000'000;

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::string name = entry.path().filename().string();
      // macOS leaves "._" twins in archives, and a Trainer's settings are no weights.
      if (!name.starts_with('.') && name != "training_args.bin") names.insert(std::move(name));
    }
  } catch (const fs::filesystem_error& error) {
    fail<FormatError>("cannot list '{}': {}", folder.string(), error.code().message());
  }
  return names;
}

/// 4 for "model-00001-of-00004.safetensors", and 0 for a name that is no shard's.
size_t shard_count(std::string_view name) {
  size_t count = 0;
  if (const size_t found = name.rfind("-of-"); found != name.npos)
    std::from_chars(name.data() + found + 4, name.data() + name.size(), count);
  return count;
}

}  // namespace

std::vector<fs::path> files_in_folder(const fs::path& folder) {
  const std::set<std::string> names = names_in(folder);
  // In the order in which Transformers looks.
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (names.contains(name)) return {folder / name};
  }
  if (names.contains("data.pkl"))
    fail<FormatError>("'{}' is a checkpoint that was unzipped; use the file that torch.save wrote",
                      folder.string());
  for (const std::string_view ending :
       {".safetensors.index.json", ".index.json", ".safetensors", ".bin", ".pt", ".pth", ".ckpt"}) {
    std::vector<fs::path> found;
    std::set<size_t> counts;
    for (const std::string& name : names) {
      if (!name.ends_with(ending)) continue;
      found.push_back(folder / name);
      counts.insert(shard_count(name));
    }
    if (found.empty()) continue;
    const size_t count = counts.size() == 1 ? *counts.begin() : 0;
    if (found.size() == std::max<size_t>(count, 1)) return found;
    const std::string listed =
        join(found, ", ", [](const fs::path& path) { return path.filename().string(); });
    if (found.size() < count)
      fail<FormatError>("'{}' should have {} shards, but has only {}", folder.string(), count, listed);
    fail<FormatError>("'{}' has several checkpoints; name one of {}", folder.string(), listed);
  }
  fail<FormatError>(
      "the folder '{}' has no checkpoint: expected a .safetensors, .bin, .pt, .pth or .ckpt file",
      folder.string());
}

bool is_json(const File& file) {
  const std::string head = file.head(64);
  const size_t first = head.find_first_not_of("\xef\xbb\xbf \t\r\n");
  return first != head.npos && head[first] == '{' && head.find('\0') == head.npos;
}

std::map<fs::path, std::vector<std::string>> read_index(const File& index) {
  if (index.size() > longest_index)
    fail<FormatError>("an index has at most {} bytes, but '{}' has {}", longest_index, index.name(),
                      index.size());
  std::map<fs::path, std::vector<std::string>> shards;
  with_json(index.read(0, index.size()), index, "its JSON", [&](const Json& contents) {
    if (!contents.contains("weight_map"))
      fail<FormatError>("'{}' must be an index of shards, but it is JSON without a weight_map", index.name());
    for (const auto& [name, shard] : contents["weight_map"].get_ref<const Json::object_t&>()) {
      // Judged by its text alone: the Hugging Face cache links every file to another folder.
      const fs::path path = fs::path(shard.get<std::string>()).lexically_normal();
      if (path.empty() || path.is_absolute() || *path.begin() == "..")
        fail<FormatError>("'{}' names the shard '{}', which is outside its folder", index.name(),
                          path.string());
      shards[fs::path(index.name()).parent_path() / path].push_back(name);
    }
  });
  return shards;
}

}  // namespace roost::formats
