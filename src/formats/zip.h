#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/storage.h"

namespace roost::formats {

/// Whether the file begins as a zip archive does.
bool is_zip(const File& file);

/// A zip archive's directory, Zip64 included. Zip libraries do not tell where an entry's bytes are, which
/// reading in parallel and mapping both need.
class Zip {
 public:
  explicit Zip(std::shared_ptr<const File> file);

  const std::shared_ptr<const File>& file() const { return file_; }
  bool has(std::string_view name) const { return entries_.contains(name); }
  /// Throws FormatError if there is no such entry.
  Record record(std::string_view name) const;
  /// The outermost folder, such as "archive/" or "", that has an entry called `name`.
  std::optional<std::string> folder_with(std::string_view name) const;
  /// A few names, for a message.
  std::string summary() const;
  /// Whether PyTorch's archive in `folder` says that its tensors are big-endian.
  bool is_big_endian(const std::string& folder) const;

 private:
  struct Entry {
    uint16_t flags;
    uint16_t method;
    uint32_t crc32;
    int64_t stored_bytes;
    int64_t bytes;
    int64_t header_offset;
  };

  void read_entry(std::string_view& directory);

  std::shared_ptr<const File> file_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace roost::formats
