#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "formats/file.h"

namespace roost::formats {

/// The bytes of one or more pickles. What it returns lasts until it is next asked.
class PickleInput {
 public:
  /// From the start of the file, a block at a time, since a pickle does not say how long it is.
  explicit PickleInput(const File& file) : file_(file), size_(file.size()) {}
  /// An entry of `file`.
  PickleInput(const File& file, std::string entry)
      : file_(file), buffer_(std::move(entry)), size_(std::ssize(buffer_)), is_entry_(true) {}

  const File& file() const { return file_; }
  int64_t position() const { return position_; }

  std::string_view take(uint64_t count) {
    constexpr int64_t block_bytes = 4096;
    if (count > static_cast<uint64_t>(size_ - position_)) {
      fail<FormatError>("'{}' is {}: its pickle needs {} bytes from byte {}, but ends at {}", file_.name(),
                        is_entry_ ? "corrupt" : "truncated", count, position_, size_);
    }
    const auto bytes = static_cast<int64_t>(count);
    if (position_ + bytes > buffer_start_ + std::ssize(buffer_)) {
      buffer_ = file_.read(position_, std::min(std::max(bytes, block_bytes), size_ - position_));
      buffer_start_ = position_;
    }
    position_ += bytes;
    return std::string_view(buffer_).substr(position_ - bytes - buffer_start_, count);
  }

  /// Little-endian.
  template <class T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  /// As many bytes as the number in front of them says.
  template <class Length>
  std::string counted() {
    return std::string(take(number<Length>()));
  }

  std::string line() {
    constexpr size_t longest = 4096;
    std::string text;
    for (char letter = 0; (letter = number<char>()) != '\n'; text += letter) {
      if (text.size() == longest) corrupt("a name does not end");
    }
    return text;
  }

  [[noreturn]] void corrupt(std::string_view reason) const {
    fail<FormatError>("'{}' is corrupt: before byte {} of its pickle, {}", file_.name(), position_, reason);
  }

 private:
  const File& file_;
  std::string buffer_;
  int64_t size_;
  bool is_entry_ = false;
  int64_t buffer_start_ = 0;
  int64_t position_ = 0;
};

}  // namespace roost::formats
