#pragma once

#include "roost/graph.h"
#include "target/backend.h"

namespace roost {

/// Leaves a placed graph with only what its devices have kernels for: the rest is decomposed, and each
/// product's weights are rearranged into the panels that its back end reads.
Graph lower(const Graph& graph, const Target& target);

}  // namespace roost
