#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace roost {

/// The machine code and the choices that an engine file carries, each under a fingerprint of all that it
/// depends on. A back end asks here first, and tells what it settled on. Any thread may use it.
///
/// What comes from a file never goes on to the disk cache, which other engines trust.
class KernelSet {
 public:
  using Entries = std::map<std::string, std::string>;

  explicit KernelSet(Entries offered = {}) : offered_(std::move(offered)) {}

  std::optional<std::string> find(const std::string& key) const {
    const std::lock_guard lock(mutex_);
    for (const Entries* entries : {&kept_, &offered_}) {
      if (const auto found = entries->find(key); found != entries->end()) return found->second;
    }
    return std::nullopt;
  }

  void keep(const std::string& key, const std::string& content) {
    const std::lock_guard lock(mutex_);
    kept_[key] = content;
    offered_.erase(key);
  }

  /// What the next file gets. It leaves out whatever was offered but did not fit.
  Entries kept() const {
    const std::lock_guard lock(mutex_);
    return kept_;
  }

  /// Notes a library that some of the engine's kernels are calls to.
  void need_library(const std::string& name) {
    const std::lock_guard lock(mutex_);
    libraries_.insert(name);
  }

  std::set<std::string> libraries() const {
    const std::lock_guard lock(mutex_);
    return libraries_;
  }

 private:
  mutable std::mutex mutex_;
  Entries offered_;
  Entries kept_;
  std::set<std::string> libraries_;
};

}  // namespace roost
