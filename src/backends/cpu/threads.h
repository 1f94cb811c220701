#pragma once

#include <functional>

namespace roost::cpu {

/// Calls `work(0)` to `work(threads - 1)`, on this thread and pooled ones, and waits. The calls need not
/// overlap. Pooled threads sleep afterwards. Where other callers occupy every processor, it waits its turn.
void run_on_threads(int threads, const std::function<void(int)>& work);

}  // namespace roost::cpu
