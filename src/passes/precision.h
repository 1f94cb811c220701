#pragma once

#include "roost/graph.h"
#include "roost/options.h"

namespace roost {

/// Sets the type that products and attention compute in. Inputs and outputs keep theirs.
Graph apply_precision(const Graph& graph, Precision precision);

}  // namespace roost
