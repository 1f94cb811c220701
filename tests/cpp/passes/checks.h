#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "roost/graph_builder.h"

namespace roost::testing {

/// A test that builds a graph, runs passes over it and looks at what they made.
class PassTest : public ::testing::Test {
 protected:
  using Pass = Graph (*)(const Graph&);

  Value input(const Shape& shape, DType dtype = DType::Float32);
  Value weight(const Shape& shape, DType dtype = DType::Float32);
  Value linear(Value x, int64_t width, bool with_bias = true);

  /// Gives the first output after `pass`, having checked that all outputs keep their types and values.
  Value run(Pass pass, const std::vector<Value>& outputs, double tolerance = 1e-6);

  template <class Op>
  std::vector<Value> all() const {
    std::vector<Value> found;
    for (const auto& node : after.nodes) {
      if (node->is<Op>()) found.push_back(node.get());
    }
    return found;
  }
  int count(MapOp op) const;

  GraphBuilder b;
  Graph after;
  /// Whether some float inputs are NaN, infinite or zero, and some integers extreme.
  bool special_values = false;

 private:
  int names_ = 0;
};

/// Compares two graphs on seeded inputs, with every symbol at its least, optimal and greatest value.
void expect_same_meaning(const Graph& before, const Graph& after, double tolerance, bool special_values);

}  // namespace roost::testing
