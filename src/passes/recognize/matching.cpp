#include "passes/recognize/matching.h"

#include <cmath>
#include <ranges>

#include "ir/operator_table.h"

namespace roost {
namespace {

/// The distance from 1 to the next float.
double epsilon(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 0x1p-7;
    case DType::Float16: return 0x1p-10;
    case DType::Float32: return 0x1p-23;
    default: return 0x1p-52;
  }
}

}  // namespace

void Origins::record(const Node& old_node, Value new_value) {
  if (uses_.is_output(&old_node) || uses_.readers(&old_node).size() > 1) shared_.insert(new_value);
  if (invariant_nodes_[old_node.id]) invariant_.insert(new_value);
}

std::optional<double> constant_of(Value x) {
  const auto value = uniform_value(x);
  return value ? std::optional(scalar_as<double>(*value)) : std::nullopt;
}

bool equal_within_rounding(double found, double exact, DType dtype) {
  return std::abs(found - exact) <= 1.5 * epsilon(dtype) * std::abs(exact);
}

bool is_float_cast(Value x) {
  return x->is(MapOp::Cast) && is_float(x->dtype()) && is_float(x->inputs[0]->dtype());
}

Value before_float_casts(Value x) {
  while (is_float_cast(x)) x = x->inputs[0];
  return x;
}

Value before_widening(Value x) { return is_float_cast(x) && is_widening(*x) ? x->inputs[0] : x; }

std::optional<Scaled> as_scaled(Value x) {
  if (!x->is(MapOp::Mul) && !x->is(MapOp::Div)) return std::nullopt;
  const auto constant = constant_of(x->inputs[1]);
  if (!constant) return std::nullopt;
  return Scaled{x->inputs[0], x->is(MapOp::Mul) ? *constant : 1 / *constant};
}

std::vector<Value> operands_under_views(Simplifier& make, Value x, MapOp op) {
  constexpr size_t most_views = 8;
  std::vector<Value> views;
  for (; is_view(*x) && views.size() < most_views; x = x->inputs[0]) views.push_back(x);
  if (!x->is(op)) return {};
  std::vector<Value> operands = x->inputs;
  for (Value& operand : operands) {
    for (const Value view : std::views::reverse(views)) operand = make.add(view->op, {operand});
  }
  return operands;
}

Value as_row_vector(Simplifier& make, Value x) {
  const Value core = unbroadcast(x);
  if (core->rank() == 0 || core->size(-1) != x->size(-1) || element_count(core->shape()) != x->size(-1))
    return nullptr;
  return make.reshape(core, {x->size(-1)});
}

}  // namespace roost
