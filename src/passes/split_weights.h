#pragma once

#include "passes/weights/planner.h"
#include "roost/graph.h"

namespace roost {

/// Hands the work that depends only on weights and literals to `planner`, and gives what each call computes.
/// That has no Literal, and its Weight nodes have the planner's names. `graph` is lowered, and must outlive
/// the planner.
Graph split_weights(const Graph& graph, WeightPlanner& planner);

}  // namespace roost
