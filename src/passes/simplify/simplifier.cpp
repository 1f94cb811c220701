#include "passes/simplify/simplifier.h"

#include <algorithm>

#include "core/overloaded.h"
#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// Rules call each other. Rationing them for each node bounds the stack and keeps a pass linear.
constexpr int steps_per_node = 256;

Value simplify_transfer(Simplifier& make, Value x, const Device& device) {
  if (x->type.device == device) return x;
  if (const auto value = uniform_value(x)) return make.full_like(x, *value);
  if (const auto iota = as_iota(x)) return make.add(*iota);
  if (x->is<op::Transfer>()) return make.add(op::Transfer{device}, x->inputs);
  return nullptr;
}

}  // namespace

Value Simplifier::add(const Operator& op, std::vector<Value> inputs) {
  if (depth_ == 0) steps_left_ = steps_per_node;
  Value simpler = nullptr;
  if (steps_left_ > 0) {
    --steps_left_;
    ++depth_;
    simpler = apply_rules(op, inputs);
    --depth_;
  }
  return simpler != nullptr ? simpler : builder_.add(op, std::move(inputs));
}

Value Simplifier::apply_rules(const Operator& op, const std::vector<Value>& inputs) {
  Simplifier& make = *this;
  const Value x = inputs.empty() ? nullptr : inputs[0];
  return std::visit(
      Overloaded{
          [&](const op::Literal& literal) { return simplify_literal(make, literal.tensor); },
          [&](const op::Iota& iota) { return canonical_iota(make, iota); },
          [&](const op::Map& map) { return simplify_map(make, map, inputs); },
          [&](const op::Reshape& reshape) { return simplify_reshape(make, x, reshape.shape); },
          [&](const op::Transpose& transpose) { return simplify_transpose(make, x, transpose.order); },
          [&](const op::Broadcast& broadcast) { return simplify_broadcast(make, x, broadcast.shape); },
          [&](const op::Slice& slice) { return simplify_slice(make, x, slice); },
          [&](const op::Concat& concat) { return simplify_concat(make, inputs, concat.axis); },
          [&](const op::Gather&) { return simplify_gather(make, inputs); },
          [&](const op::Reduce& reduce) { return simplify_reduce(make, x, reduce); },
          [&](const op::Scan& scan) { return simplify_scan(make, x, scan); },
          [&](const op::Transfer& transfer) { return simplify_transfer(make, x, transfer.device); },
          [](const auto&) -> Value { return nullptr; },
      },
      op);
}

Value Simplifier::map(MapOp op, std::vector<Value> operands) {
  const DType result = info(op).gives_bool ? DType::Bool : operands.back()->dtype();
  return add(op::Map{op, result}, std::move(operands));
}

Value Simplifier::full(const Shape& shape, const Scalar& value, DType dtype) {
  return broadcast(builder_.constant(value, dtype), shape);
}

bool is_stretched(Value x, int axis) {
  const Value core = unbroadcast(x);
  return x->size(axis) != 1 && (core->rank() == 0 || core->size(axis) == 1);
}

std::vector<Value> shrink_operands(Simplifier& make, std::span<const Value> operands, bool keep_empty) {
  const Shape& shape = operands[0]->shape();
  Shape small = shape;
  for (int axis = 0; axis < operands[0]->rank(); ++axis) {
    if (keep_empty && shape[axis].lower_bound() < 1) continue;
    if (std::ranges::all_of(operands, [&](Value x) { return is_stretched(x, axis); })) small[axis] = 1;
  }
  const bool all_scalars = std::ranges::all_of(operands, [](Value x) { return unbroadcast(x)->rank() == 0; });
  if (all_scalars && element_count(small) == 1) small.clear();
  if (small == shape) return {};

  std::vector<Value> shrunk;
  for (const Value x : operands) shrunk.push_back(make.broadcast(unbroadcast(x), small));
  return shrunk;
}

}  // namespace roost
