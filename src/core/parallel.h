#pragma once

#include <cstddef>
#include <functional>

namespace roost {

/// The processors that the calling thread's affinity mask allows.
int usable_processors();

/// Runs `task(0)` to `task(count - 1)` on short-lived threads and rethrows the first failure. For coarse
/// work such as compiling: kernels have a pool of their own.
void run_in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace roost
