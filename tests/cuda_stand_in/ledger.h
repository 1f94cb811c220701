#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace stand_in {

/// Which device owns each address range and each handle. A handle is a range of one byte.
class Ledger {
 public:
  void add(uintptr_t start, size_t bytes, int device);
  void remove(uintptr_t start);
  std::optional<int> owner(uintptr_t address) const;

 private:
  struct Range {
    uintptr_t end;
    int device;
  };
  mutable std::mutex mutex_;
  std::map<uintptr_t, Range> ranges_;
};

}  // namespace stand_in
