#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/file.h"

namespace roost::formats {

/// The checkpoint or the index of shards that a model's folder stands for, or its numbered shards if it has
/// those without an index.
std::vector<std::filesystem::path> files_in_folder(const std::filesystem::path& folder);

/// Whether the file begins as a JSON object does.
bool is_json(const File& file);

/// The names of the tensors in each shard that an index lists.
std::map<std::filesystem::path, std::vector<std::string>> read_index(const File& index);

}  // namespace roost::formats
