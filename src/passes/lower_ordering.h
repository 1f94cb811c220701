#pragma once

#include "roost/graph.h"

namespace roost {

/// Brings Sort and Scatter nodes into the forms that SortKernel and ScatterKernel take.
Graph lower_ordering(const Graph& graph);

}  // namespace roost
