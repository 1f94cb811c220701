#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "roost/options.h"

namespace roost {

/// 32 hexadecimal digits that identify `content`.
std::string fingerprint(std::string_view content);

/// Results that are slow to make, kept between processes. A cache never makes anything fail: an entry that
/// is damaged is absent, and one that cannot be written is not kept.
class DiskCache {
 public:
  explicit DiskCache(const CompileOptions& options);

  bool is_on() const { return !folder_.empty(); }
  /// `key` is a fingerprint.
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& content) const;

 private:
  /// Empty if the cache is off.
  std::string folder_;
};

}  // namespace roost
