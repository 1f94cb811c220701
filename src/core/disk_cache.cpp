#include "core/disk_cache.h"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace roost {
namespace {

std::string default_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache_home != nullptr && cache_home[0] == '/') return std::string(cache_home) + "/roost";
  return home != nullptr ? std::string(home) + "/.cache/roost" : "";
}

}  // namespace

std::string fingerprint(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

DiskCache::DiskCache(const CompileOptions& options) {
  if (options.cache) folder_ = options.cache_folder.empty() ? default_folder() : options.cache_folder;
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ifstream file(std::filesystem::path(folder_) / key, std::ios::binary);
  std::string checksum;
  std::ostringstream content;
  if (!std::getline(file, checksum) || !(content << file.rdbuf())) return std::nullopt;
  return checksum == fingerprint(key + content.str()) ? std::optional(content.str()) : std::nullopt;
}

void DiskCache::write(const std::string& key, const std::string& content) const {
  if (folder_.empty()) return;
  const std::filesystem::path entry = std::filesystem::path(folder_) / key;
  // Renamed into place, so that another process sees all of it or none.
  const std::filesystem::path draft = fmt::format("{}.{:x}", entry.string(), std::random_device()());
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  std::ofstream file(draft, std::ios::binary);
  file << fingerprint(key + content) << '\n' << content;
  file.close();
  if (file) std::filesystem::rename(draft, entry, error);
  std::filesystem::remove(draft, error);
}

}  // namespace roost
