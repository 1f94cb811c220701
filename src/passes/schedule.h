#pragma once

#include "target/plan.h"

namespace roost {

/// One kernel, one call or one transfer.
struct Task {
  Step step;
  std::vector<int> written_buffers;
};

/// Reorders tasks, given in an order that works, and joins them into as few segments as their dependencies
/// allow. That is the very fewest between two back ends, and the best of a bounded search among more.
std::vector<Step> schedule(std::vector<Task> tasks);

}  // namespace roost
