#pragma once

#include <functional>

#include "frontend/onnx/scope.h"

namespace roost::onnx {

/// A node's graph attribute, with all that it takes from outside, inside one workspace or another.
class Body {
 public:
  /// In line.
  Body(Call& call, std::string_view attribute);
  /// For `inner`, whose workspace gets an input for each of `operands` that this adds.
  Body(const Body& outer, Workspace& inner, std::vector<Value>& operands);

  const GraphRecord& graph() const { return *graph_; }
  Items lower(const Items& inputs) const;

 private:
  Scope& scope_;
  Workspace& workspace_;
  std::string source_;
  const GraphRecord* graph_;
  /// By GraphRecord::captures, if the workspace is not the scope's.
  Items captured_;
};

/// Sizes that are symbols of a body alone become -1.
std::optional<Shape> seen_from_outside(std::optional<Shape> shape, size_t inherited);

/// What one trip of a loop is given.
struct Trip {
  Workspace& workspace;
  const Body& body;
  /// Int64 of rank 0.
  Value number;
  Items carried;
  Items fixed;
};

struct Repetition {
  /// Either may be null.
  Value trips = nullptr;
  Value condition = nullptr;
  Items carried;
  Items fixed;
  /// Gives the next condition, the next carried items, and tensors to stack.
  std::function<Items(const Trip&)> step;
};

/// Gives the last carried items and the stacks. A short loop whose course is known is unrolled.
Items repeat(Call& call, const Repetition& repetition);

}  // namespace roost::onnx
