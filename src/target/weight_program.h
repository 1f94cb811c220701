#pragma once

#include <string>
#include <variant>
#include <vector>

#include "roost/graph.h"

namespace roost {

/// How to compute one of the tensors that a plan reads as a weight.
struct WeightRecipe {
  /// The name of the plan's buffer.
  std::string name;
  /// Static, with one output. Layers that are alike have equal graphs.
  Graph graph;
  /// For each input of `graph`: the name of one of the model's weights, or a literal.
  std::vector<std::variant<std::string, Tensor>> sources;
};

using WeightProgram = std::vector<WeightRecipe>;

}  // namespace roost
