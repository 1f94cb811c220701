#pragma once

#include <functional>

#include "roost/graph.h"

namespace roost {

/// Gives the Calls for which `needs_guard` holds only indices that are in range. A stray one is a fault, as
/// it is in a Gather, and the floats that it affects are NaN.
Graph guard_indices(const Graph& graph, const std::function<bool(const Node&)>& needs_guard);

}  // namespace roost
