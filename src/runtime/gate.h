#pragma once

#include <atomic>
#include <cstdint>

namespace roost {

/// A readers-writer lock in which the two sides take turns, so that neither calls nor refits can starve the
/// other. A reader pays two atomic additions. Writers must exclude each other by other means.
class Gate {
 public:
  void lock_shared() {
    const uint32_t phase = entered_.fetch_add(reader) % reader;
    if (phase == 0) return;
    for (uint32_t seen = entered_; seen % reader == phase; seen = entered_) entered_.wait(seen);
  }

  void unlock_shared() {
    left_.fetch_add(reader);
    if (entered_ % reader != 0) left_.notify_all();
  }

  void lock() {
    phase_ = 3 - phase_;
    const uint32_t ahead = entered_.fetch_add(phase_);
    for (uint32_t seen = left_; seen != ahead; seen = left_) left_.wait(seen);
  }

  void unlock() {
    entered_.fetch_sub(phase_);
    entered_.notify_all();
  }

 private:
  /// Readers are counted above the two low bits, which hold the phase of a writer that has arrived.
  static constexpr uint32_t reader = 4;

  std::atomic<uint32_t> entered_ = 0;
  std::atomic<uint32_t> left_ = 0;
  /// 1 and 2 in turn, so that a waiting reader can tell the next writer from the one that it met.
  uint32_t phase_ = 1;
};

}  // namespace roost
