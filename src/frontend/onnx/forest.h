#pragma once

#include <map>
#include <vector>

#include "frontend/term.h"

namespace roost::onnx {

/// Decision trees as one table of nodes.
struct Forest {
  /// How a feature may compare with a split. A node's `test` is the sum of those that count as true.
  enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Missing = 8 };

  struct Node {
    bool is_leaf = true;
    int64_t feature = 0;
    double split = 0;
    int64_t test = 0;
    int64_t if_true = 0;
    int64_t if_false = 0;
    /// A leaf's, by target.
    std::multimap<int64_t, double> weights = {};
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 0;
};

/// Walks every tree for each row of `x` [N, F], and gives [N, targets]: the fold of the weights at the leaves
/// that it reaches, or 0 where there is none. Throws FormatError for a link that leads nowhere or in a
/// circle.
frontend::Term evaluate_forest(const Forest& forest, const frontend::Term& x, ReduceOp fold);

}  // namespace roost::onnx
