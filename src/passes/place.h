#pragma once

#include "roost/graph.h"

namespace roost {

/// Puts every value of a portable graph on `target` or on the host, with a Transfer wherever data crosses.
/// Weights and constants do not cross: each device that needs one gets its own.
Graph place(const Graph& graph, const Device& target);

}  // namespace roost
