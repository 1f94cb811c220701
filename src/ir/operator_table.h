#pragma once

#include <span>
#include <string_view>

#include "roost/graph.h"

namespace roost {

struct MapOpInfo {
  /// Bits of `operand_types`.
  enum Category : uint8_t { Bools = 1, Integers = 2, Floats = 4 };

  MapOp op;
  std::string_view name;
  int arity;
  int operand_types;
  bool gives_bool = false;
  bool commutes = false;
  /// Dearer to compute again than to read back from memory.
  bool costly = false;
};

const MapOpInfo& info(MapOp op);

/// The operation that `op` folds with, and the value that the fold starts from.
MapOp combiner(ReduceOp op);
Scalar identity(ReduceOp op, DType dtype);

/// Whether the node only picks elements of its one operand: Reshape, Transpose, Broadcast or Slice.
bool is_view(const Node& node);
/// Whether the node is a MatMul or a Conv.
bool is_product(const Node& node);
/// Whether the node is a Cast that loses nothing.
bool is_widening(const Node& node);
/// Those that a Call or a Control declares. Other nodes have none.
std::span<const op::CallResult> results_of(const Node& node);
/// Whether the node is a Control, or a Call that is not pure.
bool has_effects(const Node& node);

/// The value of every element of `x`, if it is a Constant under any views.
std::optional<Scalar> uniform_value(Value x);

}  // namespace roost
