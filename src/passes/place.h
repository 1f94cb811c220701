#pragma once

#include "passes/partition.h"

namespace roost {

/// Puts every value of a portable graph on its device, with a Transfer wherever data crosses. Weights,
/// constants and sizes do not cross: each device that needs one gets its own. Outputs end where the model has
/// them.
Graph place(const Graph& graph, const Partition& partition);

}  // namespace roost
