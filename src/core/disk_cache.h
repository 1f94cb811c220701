#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "roost/options.h"

namespace roost {

/// 32 hexadecimal digits that identify `content`.
std::string fingerprint(std::string_view content);
/// XXH3's 64 bits, with a seed of zero.
uint64_t checksum(std::string_view content);

/// Results that are slow to make, kept between processes. A cache never makes anything fail: an entry that
/// is damaged is absent, and one that cannot be written is not kept. Past ROOST_CACHE_LIMIT, the entries that
/// were used least recently go.
class DiskCache {
 public:
  explicit DiskCache(const CompileOptions& options);

  bool is_on() const { return !folder_.empty(); }
  /// `key` is a fingerprint.
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& content) const;

  /// Those of the engine that is being built, or null.
  KernelSet* kernels() const { return kernels_.get(); }

 private:
  /// Empty if the cache is off.
  std::string folder_;
  uint64_t limit_ = 0;
  std::shared_ptr<KernelSet> kernels_;
};

}  // namespace roost
