#include "passes/plan_memory.h"

#include <algorithm>

namespace roost {
namespace {

/// For each temporary, those on its device that are alive at the same time.
std::vector<std::vector<int>> find_conflicts(const Plan& plan) {
  std::vector<std::vector<int>> accesses;
  for (const Step& step : plan.steps) std::ranges::move(list_accesses(step), std::back_inserter(accesses));
  std::vector<size_t> last_use(plan.buffers.size());
  for (size_t time = 0; time < accesses.size(); ++time) {
    for (const int buffer : accesses[time]) last_use[buffer] = time;
  }
  std::vector<std::vector<int>> conflicts(plan.buffers.size());
  std::vector<int> alive;
  for (size_t time = 0; time < accesses.size(); ++time) {
    for (const int buffer : accesses[time]) {
      if (plan.buffers[buffer].role != BufferRole::Temporary || std::ranges::count(alive, buffer) > 0)
        continue;
      for (const int other : alive) {
        if (plan.buffers[other].device != plan.buffers[buffer].device) continue;
        conflicts[buffer].push_back(other);
        conflicts[other].push_back(buffer);
      }
      alive.push_back(buffer);
    }
    std::erase_if(alive, [&](int buffer) { return last_use[buffer] == time; });
  }
  return conflicts;
}

}  // namespace

std::vector<ArenaSlot> plan_memory(const Plan& plan) {
  const std::vector<int64_t> symbols = optimal_symbols(plan.symbols);
  std::vector<int64_t> bytes(plan.buffers.size());
  std::vector<int> order;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    bytes[buffer] = slot_bytes(plan.buffers[buffer].bytes(symbols));
    if (plan.buffers[buffer].role == BufferRole::Temporary) order.push_back(buffer);
  }

  // Largest first, each into the lowest gap that its neighbours leave at the optimal shape.
  constexpr int64_t unplaced = -1;
  std::vector<std::vector<int>> conflicts = find_conflicts(plan);
  std::vector<int64_t> offsets(plan.buffers.size(), unplaced);
  const auto by_offset = [&](int buffer) { return offsets[buffer]; };
  std::ranges::stable_sort(order, std::greater(), [&](int buffer) { return bytes[buffer]; });
  for (const int buffer : order) {
    std::ranges::sort(conflicts[buffer], {}, by_offset);
    int64_t offset = 0;
    for (const int other : conflicts[buffer]) {
      if (offsets[other] == unplaced) continue;
      if (offset + bytes[buffer] <= offsets[other]) break;
      offset = std::max(offset, offsets[other] + bytes[other]);
    }
    offsets[buffer] = offset;
  }

  std::ranges::stable_sort(order, {}, by_offset);
  std::vector<ArenaSlot> slots;
  for (const int buffer : order) {
    std::erase_if(conflicts[buffer], [&](int other) { return offsets[other] > offsets[buffer]; });
    slots.push_back({buffer, std::move(conflicts[buffer])});
  }
  return slots;
}

}  // namespace roost
