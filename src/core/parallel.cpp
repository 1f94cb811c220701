#include "core/parallel.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <vector>

namespace roost {

int usable_processors() {
  // One cpu_set_t has room for only 1,024 processors, and Linux allows 8,192.
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  return std::max(1, CPU_COUNT_S(sizeof mask, mask.data()));
}

void run_in_parallel(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) task(i);
  };
  std::vector<std::future<void>> workers;
  for (size_t i = 1; i < std::min<size_t>(count, usable_processors()); ++i)
    workers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& worker : workers) worker.get();
}

}  // namespace roost
