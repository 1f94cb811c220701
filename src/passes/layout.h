#pragma once

#include "roost/graph.h"

namespace roost {

/// Convolutions take channels last, and models have them first. This moves each Transpose between the two
/// down through the nodes that work in any layout, until it cancels the one before the next convolution.
Graph choose_layouts(const Graph& graph);

}  // namespace roost
