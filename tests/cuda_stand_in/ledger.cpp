#include "ledger.h"

namespace stand_in {

void Ledger::add(uintptr_t start, size_t bytes, int device) {
  const std::lock_guard lock(mutex_);
  ranges_[start] = {start + bytes, device};
}

void Ledger::remove(uintptr_t start) {
  const std::lock_guard lock(mutex_);
  ranges_.erase(start);
}

std::optional<int> Ledger::owner(uintptr_t address) const {
  const std::lock_guard lock(mutex_);
  auto range = ranges_.upper_bound(address);
  if (range == ranges_.begin() || (--range)->second.end <= address) return std::nullopt;
  return range->second.device;
}

}  // namespace stand_in
