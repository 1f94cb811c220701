#include "core/disk_cache.h"

#define XXH_INLINE_ALL
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <random>
#include <sstream>
#include <vector>

#include "core/fail.h"

namespace roost {
namespace {

namespace fs = std::filesystem;

/// The folder may be any of the user's, so only files with this ending are ever removed.
constexpr std::string_view ending = ".roost-cache";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

std::string default_folder() {
  if (const auto home = variable("XDG_CACHE_HOME"); home.starts_with('/'))
    return fmt::format("{}/roost", home);
  return variable("HOME").empty() ? "" : fmt::format("{}/.cache/roost", variable("HOME"));
}

uint64_t read_limit() {
  const std::string_view text = variable("ROOST_CACHE_LIMIT");
  if (text.empty()) return uint64_t{1} << 30;
  const std::map<std::string_view, int> shifts{{"", 0}, {"K", 10}, {"M", 20}, {"G", 30}};
  uint64_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto shift = shifts.find(text.substr(stop - text.data()));
  if (error != std::errc() || shift == shifts.end() || count > UINT64_MAX >> shift->second)
    fail<InputError>("ROOST_CACHE_LIMIT: expected a number of bytes, such as 500M or 2G, found '{}'", text);
  return count << shift->second;
}

fs::path entry_path(const std::string& folder, const std::string& name) {
  return fs::path(folder) / (name + std::string(ending));
}

/// Drafts that a killed process left count as entries, so they too go in time.
void trim(const std::string& folder, uint64_t limit) {
  struct Entry {
    std::pair<time_t, long> used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator(); file.increment(error)) {
    struct stat status {};
    if (file->path().extension() == ending && lstat(file->path().c_str(), &status) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<uint64_t>(status.st_size),
                         file->path()});
    }
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > limit) fs::remove(entry.path, error);
  }
}

/// Listing the folder is slow, so a process makes room for a sixteenth of the limit at a time.
void make_room(const std::string& folder, uint64_t limit, uint64_t bytes) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, uint64_t>, uint64_t> rooms;
  const std::lock_guard lock(mutex);
  uint64_t& room = rooms[{folder, limit}];
  if (room < bytes) {
    room = std::max(limit / 16, bytes);
    trim(folder, limit - room);
  }
  room -= bytes;
}

}  // namespace

std::string fingerprint(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

uint64_t checksum(std::string_view content) { return XXH3_64bits(content.data(), content.size()); }

DiskCache::DiskCache(const CompileOptions& options) : kernels_(options.kernels) {
  if (!options.cache) return;
  folder_ = options.cache_folder.empty() ? default_folder() : options.cache_folder;
  limit_ = read_limit();
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path entry = entry_path(folder_, key);
  std::ifstream file(entry, std::ios::binary);
  std::string seal(key.size(), '\0');
  std::ostringstream rest;
  if (!file.read(seal.data(), std::ssize(seal)) || !(rest << file.rdbuf())) return std::nullopt;
  std::string content = std::move(rest).str();
  if (seal != fingerprint(key + content)) return std::nullopt;
  // Many file systems keep no time of last access.
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
  return content;
}

void DiskCache::write(const std::string& key, const std::string& content) const {
  const uint64_t bytes = key.size() + content.size();
  if (folder_.empty() || bytes > limit_) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  make_room(folder_, limit_, bytes);
  // Renamed into place, so that another process sees all of it or none.
  const fs::path draft = entry_path(folder_, fmt::format("{}.{:x}", key, std::random_device()()));
  std::ofstream file(draft, std::ios::binary);
  file << fingerprint(key + content) << content;
  file.close();
  if (file) fs::rename(draft, entry_path(folder_, key), error);
  fs::remove(draft, error);
}

}  // namespace roost
