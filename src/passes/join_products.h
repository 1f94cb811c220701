#pragma once

#include "roost/graph.h"

namespace roost {

/// Makes one wide product, and slices of it, from products of one input with different weights.
Graph join_products(const Graph& graph);

}  // namespace roost
