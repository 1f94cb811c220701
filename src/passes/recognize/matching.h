#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "ir/rewrite.h"
#include "passes/simplify/simplifier.h"

namespace roost {

/// What the old graph says about the values that stand for its nodes in the new one.
class Origins {
 public:
  explicit Origins(const Graph& graph) : uses_(graph), invariant_nodes_(find_invariant_nodes(graph)) {}

  void record(const Node& old_node, Value new_value);
  /// Whether something besides its one reader needs `x`, so that absorbing it would compute it twice.
  bool is_shared(Value x) const { return shared_.contains(x); }
  bool is_invariant(Value x) const { return invariant_.contains(x); }

 private:
  Uses uses_;
  std::vector<bool> invariant_nodes_;
  std::unordered_set<Value> shared_;
  std::unordered_set<Value> invariant_;
};

/// The value of every element of `x`, if it is a constant.
std::optional<double> constant_of(Value x);
/// Whether `found` is `exact`, but for a couple of roundings to `dtype`.
bool equal_within_rounding(double found, double exact, DType dtype);

bool is_float_cast(Value x);
/// `x` before any casts between floats, or before those that lose nothing.
Value before_float_casts(Value x);
Value before_widening(Value x);

/// operand * factor
struct Scaled {
  Value operand;
  double factor;
};
/// Matches a product with a constant, or a quotient by one.
std::optional<Scaled> as_scaled(Value x);

/// The operands of `x`, in its shape, if it is `op` under a few views; else nothing.
std::vector<Value> operands_under_views(Simplifier& make, Value x, MapOp op);

/// `x` as [N], if it varies along its last axis alone; else null.
Value as_row_vector(Simplifier& make, Value x);

}  // namespace roost
