#pragma once

#include "roost/graph.h"

namespace roost {

/// Rewrites the graph into a smaller one of the same meaning, in the canonical forms that later passes
/// match. It may run before or after placement.
Graph simplify(const Graph& graph);

}  // namespace roost
