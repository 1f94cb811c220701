#pragma once

#include <vector>

#include "passes/simplify/simplifier.h"

namespace roost {

// Each rule gives a simpler value for a node with these operands, or null to make the node as it is.

Value simplify_literal(Simplifier& make, const Tensor& tensor);

Value simplify_reshape(Simplifier& make, Value x, const Shape& shape);
Value simplify_transpose(Simplifier& make, Value x, const std::vector<int>& order);
Value simplify_broadcast(Simplifier& make, Value x, const Shape& shape);
Value simplify_slice(Simplifier& make, Value x, op::Slice slice);
Value simplify_concat(Simplifier& make, const std::vector<Value>& parts, int axis);

Value simplify_map(Simplifier& make, const op::Map& map, const std::vector<Value>& operands);
Value simplify_cast(Simplifier& make, Value x, DType dtype);

Value simplify_gather(Simplifier& make, const std::vector<Value>& inputs);
Value simplify_reduce(Simplifier& make, Value x, const op::Reduce& reduce);
Value simplify_scan(Simplifier& make, Value x, const op::Scan& scan);

/// Broadcasts each operand only along the axes on which one of them varies. Sizes that may be zero are kept
/// if `keep_empty`. Gives nothing if that changes no shape.
std::vector<Value> shrink_operands(Simplifier& make, std::span<const Value> operands, bool keep_empty);

}  // namespace roost
