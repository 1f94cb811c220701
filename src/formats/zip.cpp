#include "formats/zip.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"

namespace roost::formats {
namespace {

constexpr std::string_view local_signature = "PK\3\4";
constexpr std::string_view entry_signature = "PK\1\2";
constexpr std::string_view end_signature = "PK\5\6";
constexpr std::string_view end64_signature = "PK\6\6";
constexpr std::string_view locator_signature = "PK\6\7";
constexpr int64_t local_bytes = 30;
constexpr size_t entry_bytes = 46;
constexpr int64_t end_bytes = 22;
constexpr int64_t end64_bytes = 56;
constexpr int64_t locator_bytes = 20;
constexpr int64_t longest_comment = 65'535;
constexpr int64_t longest_directory = int64_t{1} << 30;
constexpr uint16_t stored = 0;
constexpr uint16_t deflated = 8;
constexpr int64_t best_deflate_ratio = 1032;

template <class T>
T field(std::string_view bytes, size_t offset) {
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

[[noreturn]] void corrupt(const File& file, std::string_view reason) {
  fail<FormatError>("'{}' is corrupt: {}", file.name(), reason);
}

[[noreturn]] void truncated(const File& file) {
  fail<FormatError>("'{}' is truncated: it starts as a zip archive but ends at byte {} without a directory",
                    file.name(), file.size());
}

int64_t find_end(const File& file) {
  // Looking for a comment only if need be leaves the last tensor's bytes unread.
  for (const int64_t reach : {end_bytes, end_bytes + longest_comment}) {
    const int64_t start = std::max<int64_t>(file.size() - reach, 0);
    const std::string tail = file.read(start, file.size() - start);
    if (std::ssize(tail) < end_bytes) break;
    const size_t found = tail.rfind(end_signature, tail.size() - end_bytes);
    if (found != std::string::npos) return start + static_cast<int64_t>(found);
  }
  truncated(file);
}

std::string read_directory(const File& file) {
  const int64_t end_offset = find_end(file);
  const std::string end = file.read(end_offset, end_bytes);
  int64_t bytes = field<uint32_t>(end, 12);
  int64_t offset = field<uint32_t>(end, 16);
  if (end_offset >= locator_bytes) {
    const std::string locator = file.read(end_offset - locator_bytes, locator_bytes);
    if (locator.starts_with(locator_signature)) {
      const auto position = field<int64_t>(locator, 8);
      const bool fits = position >= 0 && position <= end_offset - end64_bytes;
      const std::string end64 = fits ? file.read(position, end64_bytes) : "";
      // What is left of a file may end near the end of an archive that it holds.
      if (!end64.starts_with(end64_signature) && end_offset + end_bytes < file.size()) truncated(file);
      if (!end64.starts_with(end64_signature)) corrupt(file, "its Zip64 record is not where it should be");
      bytes = field<int64_t>(end64, 40);
      offset = field<int64_t>(end64, 48);
    }
  }
  if (offset < 0 || bytes < 0 || bytes > longest_directory || offset > end_offset - bytes)
    corrupt(file, fmt::format("its zip directory cannot take {} bytes from byte {}", bytes, offset));
  return file.read(offset, bytes);
}

/// The values of the Zip64 field among an entry's extra ones.
std::string_view wide_values(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view data = extra.substr(4, field<uint16_t>(extra, 2));
    if (field<uint16_t>(extra, 0) == 1) return data;
    extra.remove_prefix(4 + data.size());
  }
  return {};
}

}  // namespace

bool is_zip(const File& file) { return file.head(4) == local_signature; }

Zip::Zip(std::shared_ptr<const File> file) : file_(std::move(file)) {
  const std::string directory = read_directory(*file_);
  for (std::string_view rest = directory; !rest.empty();) read_entry(rest);
}

void Zip::read_entry(std::string_view& directory) {
  if (directory.size() < entry_bytes || !directory.starts_with(entry_signature))
    corrupt(*file_, "its zip directory has something other than an entry in it");
  const size_t name_bytes = field<uint16_t>(directory, 28);
  const size_t extra_bytes = field<uint16_t>(directory, 30);
  const size_t total = entry_bytes + name_bytes + extra_bytes + field<uint16_t>(directory, 32);
  if (total > directory.size()) corrupt(*file_, "an entry overruns its zip directory");

  Entry entry{field<uint16_t>(directory, 8),  field<uint16_t>(directory, 10), field<uint32_t>(directory, 16),
              field<uint32_t>(directory, 20), field<uint32_t>(directory, 24), field<uint32_t>(directory, 42)};
  std::string_view wide = wide_values(directory.substr(entry_bytes + name_bytes, extra_bytes));
  for (int64_t* value : {&entry.bytes, &entry.stored_bytes, &entry.header_offset}) {
    if (*value != UINT32_MAX || wide.size() < sizeof *value) continue;
    *value = field<int64_t>(wide, 0);
    wide.remove_prefix(sizeof *value);
  }
  std::string name(directory.substr(entry_bytes, name_bytes));
  // Some archivers on Windows write these.
  std::ranges::replace(name, '\\', '/');
  if (!entries_.emplace(name, entry).second)
    corrupt(*file_, fmt::format("it has two entries called '{}'", name));
  directory.remove_prefix(total);
}

Record Zip::record(std::string_view name) const {
  const std::string what = fmt::format("the entry '{}'", name);
  const auto found = entries_.find(name);
  if (found == entries_.end()) corrupt(*file_, what + " is missing");
  const Entry& entry = found->second;
  if ((entry.flags & 1) != 0) fail<FormatError>("{} of '{}' is encrypted", what, file_->name());
  if (entry.method != stored && entry.method != deflated) {
    fail<FormatError>("{} of '{}' must be stored or deflated, but its zip method is {}", what, file_->name(),
                      entry.method);
  }
  file_->check_range(entry.header_offset, local_bytes, what);
  const std::string header = file_->read(entry.header_offset, local_bytes);
  if (!header.starts_with(local_signature)) corrupt(*file_, what + " is not where the directory says");

  const int64_t offset =
      entry.header_offset + local_bytes + field<uint16_t>(header, 26) + field<uint16_t>(header, 28);
  file_->check_range(offset, entry.stored_bytes, what);
  const bool possible = entry.method == stored
                            ? entry.bytes == entry.stored_bytes
                            : entry.bytes >= 0 && entry.bytes / best_deflate_ratio <= entry.stored_bytes;
  if (!possible)
    corrupt(*file_, fmt::format("{} cannot hold {} bytes in {}", what, entry.bytes, entry.stored_bytes));
  Record record{file_, what, offset, entry.bytes};
  if (entry.method == deflated) record.deflated_bytes = entry.stored_bytes;
  // PyTorch writes zero when it is told to skip checksums.
  if (entry.crc32 != 0) record.crc32 = entry.crc32;
  return record;
}

std::optional<std::string> Zip::folder_with(std::string_view name) const {
  std::optional<std::string> best;
  for (const auto& [path, entry] : entries_) {
    const size_t length = path.rfind('/') + 1;
    if (std::string_view(path).substr(length) == name && (!best || length < best->size()))
      best = path.substr(0, length);
  }
  return best;
}

std::string Zip::summary() const {
  std::string names;
  int count = 0;
  for (const auto& [name, entry] : entries_) {
    if (++count > 3) return names + " and more";
    names += fmt::format("{}'{}'", count > 1 ? ", " : "", name);
  }
  return count == 0 ? "nothing" : names;
}

bool Zip::is_big_endian(const std::string& folder) const {
  const std::string order = has(folder + "byteorder") ? record(folder + "byteorder").text() : "little";
  if (order != "little" && order != "big")
    corrupt(*file_, fmt::format("its byte order must be 'little' or 'big', but is '{:.20}'", order));
  return order == "big";
}

}  // namespace roost::formats
