#pragma once

#include "roost/graph.h"

namespace roost {

/// Finds the operators that a simplified graph spells out (GELU, norms, softmax, attention, a product's
/// bias) and the masks that are all true or causal.
Graph recognize_patterns(const Graph& graph);

}  // namespace roost
