#include "passes/plan_memory.h"

#include <algorithm>
#include <map>
#include <utility>

namespace roost {
namespace {

/// Keeps planning linear. Beyond it, the temporaries that live longest get memory that nothing shares.
constexpr size_t most_alive = 128;

struct Liveness {
  /// For each temporary, those on its device that are alive at the same time.
  std::vector<std::vector<int>> conflicts;
  /// These have no conflicts noted.
  std::vector<bool> is_apart;
};

Liveness find_liveness(const Plan& plan) {
  std::vector<std::vector<int>> accesses;
  for (const Step& step : plan.steps) std::ranges::move(list_accesses(step), std::back_inserter(accesses));
  std::vector<size_t> last_use(plan.buffers.size());
  for (size_t time = 0; time < accesses.size(); ++time) {
    for (const int buffer : accesses[time]) last_use[buffer] = time;
  }
  Liveness liveness{std::vector<std::vector<int>>(plan.buffers.size()),
                    std::vector<bool>(plan.buffers.size())};
  std::vector<bool> is_seen(plan.buffers.size());
  std::vector<int> alive;
  for (size_t time = 0; time < accesses.size(); ++time) {
    for (const int buffer : accesses[time]) {
      if (plan.buffers[buffer].role != BufferRole::Temporary || is_seen[buffer]) continue;
      is_seen[buffer] = true;
      alive.push_back(buffer);
      if (alive.size() > most_alive) {
        const auto longest = std::ranges::max_element(alive, {}, [&](int other) { return last_use[other]; });
        liveness.is_apart[*longest] = true;
        alive.erase(longest);
      }
      for (const int other : alive) {
        if (other == buffer || liveness.is_apart[buffer] ||
            plan.buffers[other].device != plan.buffers[buffer].device)
          continue;
        liveness.conflicts[buffer].push_back(other);
        liveness.conflicts[other].push_back(buffer);
      }
    }
    std::erase_if(alive, [&](int buffer) { return last_use[buffer] == time; });
  }
  return liveness;
}

/// Stacks them above all the slots so far.
void add_apart(const Plan& plan, const std::vector<bool>& is_apart, std::vector<ArenaSlot>& slots) {
  std::map<Device, std::vector<int>> top;
  for (const ArenaSlot& slot : slots) top[plan.buffers[slot.buffer].device].push_back(slot.buffer);
  for (int buffer = 0; buffer < std::ssize(is_apart); ++buffer) {
    if (is_apart[buffer])
      slots.push_back({buffer, std::exchange(top[plan.buffers[buffer].device], {buffer})});
  }
}

}  // namespace

std::vector<ArenaSlot> plan_memory(const Plan& plan) {
  const std::vector<int64_t> symbols = optimal_symbols(plan.symbols);
  std::vector<int64_t> bytes(plan.buffers.size());
  auto [conflicts, is_apart] = find_liveness(plan);
  std::vector<int> order;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    bytes[buffer] = slot_bytes(plan.buffers[buffer].bytes(symbols));
    if (plan.buffers[buffer].role == BufferRole::Temporary && !is_apart[buffer]) order.push_back(buffer);
  }

  // Largest first, each into the lowest gap that its neighbours leave at the optimal shape.
  constexpr int64_t unplaced = -1;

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
    std::erase_if(conflicts[buffer],
                  [&](int other) { return offsets[other] == unplaced || offsets[other] > offsets[buffer]; });
    slots.push_back({buffer, std::move(conflicts[buffer])});
  }
  add_apart(plan, is_apart, slots);
  return slots;
}

}  // namespace roost
