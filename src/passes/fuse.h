#pragma once

#include "roost/graph.h"
#include "target/plan.h"

namespace roost {

/// Groups the nodes of a lowered graph with no Literal into kernels, and those into segments.
/// The plan's arena is left empty.
Plan fuse(const Graph& graph);

}  // namespace roost
