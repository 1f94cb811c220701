#pragma once

#include "roost/graph.h"
#include "target/weight_program.h"

namespace roost {

struct SplitGraph {
  /// What each call computes. It has no Literal, and its Weight nodes are named after the recipes.
  Graph call;
  WeightProgram weights;
};

/// Moves the work that depends only on weights and literals out of a lowered graph.
SplitGraph split_weights(const Graph& graph);

}  // namespace roost
