#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "roost/tensor.h"

namespace roost::formats {

/// An open, read-only file. Any number of threads may read it at once. Every failure is a FormatError that
/// names the file.
class File {
 public:
  /// Whether it counts as a change when the path is given to another file.
  enum class Replacing : uint8_t { IsChange, IsHarmless };

  /// Refuses a missing file, a folder, an empty file and a Git LFS pointer, each in its own words.
  static std::shared_ptr<const File> open(const std::filesystem::path& path,
                                          Replacing replacing = Replacing::IsChange);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// The path as it was given, for messages.
  const std::string& name() const { return name_; }
  /// The size when it was opened.
  int64_t size() const { return stamp_.size; }

  /// Fills `into`, on several threads if it is large, and then checks that the file is unchanged.
  void read(int64_t offset, std::span<std::byte> into) const;
  /// The range is checked before anything is allocated.
  std::string read(int64_t offset, int64_t bytes) const;
  /// Up to `bytes` from the start, to tell what kind of file it is.
  std::string head(int64_t bytes) const;

  /// A read-only mapping of the whole file, shared by all who hold it and gone with the last. Hold it only
  /// for the length of one operation, and end that with `check_unchanged`: it follows later writes, and
  /// reading it after the file is truncated kills the process.
  std::shared_ptr<const std::byte> map() const;

  /// Throws if the file has been written to, or its path given to another file, since it was opened.
  void check_unchanged() const;
  /// Throws, calling the file truncated, unless it holds the range. `what` names the range.
  void check_range(int64_t offset, int64_t bytes, std::string_view what) const;

 private:
  struct Stamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t size = 0;
    int64_t modified_ns = 0;
    bool operator==(const Stamp&) const = default;
  };
  struct Mapping;

  explicit File(const std::filesystem::path& path);
  void take_stamp();
  void read_piece(int64_t offset, std::span<std::byte> into) const;

  std::string name_;
  std::filesystem::path absolute_;
  int descriptor_ = -1;
  Stamp stamp_;
  std::unique_ptr<Mapping> mapping_;
};

/// The same row-major tensor, which lies in a file's mapping. Its pages leave the process when the result
/// goes.
Tensor with_passing_pages(const Tensor& mapped);

/// The size of the pieces that large reads are shared out in: one huge page.
inline constexpr int64_t read_piece_bytes = int64_t{2} << 20;

}  // namespace roost::formats
