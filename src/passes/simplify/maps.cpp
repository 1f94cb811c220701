#include <algorithm>
#include <cmath>

#include "ir/fold.h"
#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

bool is_uniform(Value x) { return uniform_value(x).has_value(); }

Value fold_constants(Simplifier& make, const op::Map& map, const std::vector<Value>& operands) {
  std::vector<Scalar> values;
  for (const Value operand : operands) {
    const auto value = uniform_value(operand);
    if (!value) return nullptr;
    values.push_back(*value);
  }
  const auto result = fold(map, operands[0]->dtype(), values);
  return result ? make.full(operands[0]->shape(), *result, map.result) : nullptr;
}

/// op(where(c, a, b), k) is where(c, op(a, k), op(b, k)), which folds when a, b and k are constants.
Value map_constant_choice(Simplifier& make, const op::Map& map, const std::vector<Value>& operands) {
  if (std::ranges::count_if(operands, is_uniform) + 1 != std::ssize(operands)) return nullptr;
  const Value choice = *std::ranges::find_if_not(operands, is_uniform);
  if (!choice->is(MapOp::Where)) return nullptr;
  std::vector<Value> folded = choice->inputs;
  for (const int branch : {1, 2}) {
    std::vector<Value> constants = operands;
    std::ranges::replace(constants, choice, choice->inputs[branch]);
    folded[branch] = fold_constants(make, map, constants);
    if (folded[branch] == nullptr) return nullptr;
  }
  return make.map(MapOp::Where, folded);
}

Value simplify_where(Simplifier& make, Value condition, Value yes, Value no) {
  if (const auto known = uniform_value(condition)) return scalar_as<bool>(*known) ? yes : no;
  if (yes == no) return yes;
  if (condition->is(MapOp::Not)) return make.map(MapOp::Where, {condition->inputs[0], no, yes});
  if (yes->dtype() != DType::Bool) return nullptr;

  if (const auto known = uniform_value(no)) {
    return scalar_as<bool>(*known) ? make.map(MapOp::Or, {make.map(MapOp::Not, {condition}), yes})
                                   : make.map(MapOp::And, {condition, yes});
  }
  if (const auto known = uniform_value(yes)) {
    return scalar_as<bool>(*known) ? make.map(MapOp::Or, {condition, no})
                                   : make.map(MapOp::And, {make.map(MapOp::Not, {condition}), no});
  }
  return nullptr;
}

Value simplify_not(Simplifier& make, Value x) {
  if (x->is(MapOp::Not)) return x->inputs[0];
  if (x->is(MapOp::Eq)) return make.map(MapOp::Ne, x->inputs);
  if (x->is(MapOp::Ne)) return make.map(MapOp::Eq, x->inputs);
  // With NaN, both a < b and b <= a are false.
  if ((!x->is(MapOp::Lt) && !x->is(MapOp::Le)) || is_float(x->inputs[0]->dtype())) return nullptr;
  return make.map(x->is(MapOp::Lt) ? MapOp::Le : MapOp::Lt, {x->inputs[1], x->inputs[0]});
}

Value small_power(Simplifier& make, Value x, double exponent) {
  if (exponent == 0) return make.full_like(x, int64_t{1});
  if (exponent == 1) return x;
  if (exponent == -1 && is_float(x->dtype())) return make.map(MapOp::Div, {make.full_like(x, 1.0), x});
  if (exponent != 2 && exponent != 3 && exponent != 4) return nullptr;
  const Value square = make.map(MapOp::Mul, {x, x});
  return exponent == 2 ? square : make.map(MapOp::Mul, {square, exponent == 3 ? x : square});
}

/// Eq or Ne of a Bool, perhaps cast to a number, with 0 or 1.
Value compare_flag(Simplifier& make, MapOp op, Value x, double constant) {
  const Value flag = x->is(MapOp::Cast) && x->dtype() != DType::Bool ? x->inputs[0] : x;
  if (flag->dtype() != DType::Bool || (constant != 0 && constant != 1)) return nullptr;
  return (op == MapOp::Eq) == (constant == 1) ? flag : make.map(MapOp::Not, {flag});
}

/// op(x, uniform), where every element of `uniform` is `constant`.
Value apply_identity(Simplifier& make, MapOp op, Value x, Value uniform, double constant) {
  const bool floats = is_float(x->dtype());
  const bool is_true = x->dtype() == DType::Bool && constant != 0;
  switch (op) {
    // Adding +0.0 turns -0.0 into +0.0.
    case MapOp::Add: return constant == 0 && (!floats || std::signbit(constant)) ? x : nullptr;
    case MapOp::Sub: return constant == 0 && !std::signbit(constant) ? x : nullptr;
    case MapOp::Mul:
      if (constant == 0 && !floats) return uniform;
      return constant == 1 ? x : nullptr;
    case MapOp::Div: return constant == 1 ? x : nullptr;
    case MapOp::Pow: return small_power(make, x, constant);
    case MapOp::And:
      if (constant == 0) return uniform;
      return is_true ? x : nullptr;
    case MapOp::Or:
      if (constant == 0) return x;
      return is_true ? uniform : nullptr;
    case MapOp::Xor:
      if (constant == 0) return x;
      return is_true ? make.map(MapOp::Not, {x}) : nullptr;
    case MapOp::Eq:
    case MapOp::Ne: return compare_flag(make, op, x, constant);
    default: return nullptr;
  }
}

Value simplify_binary(Simplifier& make, MapOp op, Value a, Value b) {
  if (const auto constant = uniform_value(b))
    return apply_identity(make, op, a, b, scalar_as<double>(*constant));
  const bool is_extreme = op == MapOp::Min || op == MapOp::Max;
  if (a == b && (is_extreme || op == MapOp::And || op == MapOp::Or)) return a;
  // Which of two zeros is the smaller depends on their order.
  return is_uniform(a) && info(op).commutes && !is_extreme ? make.map(op, {b, a}) : nullptr;
}

}  // namespace

Value simplify_map(Simplifier& make, const op::Map& map, const std::vector<Value>& operands) {
  const Value x = operands[0];
  if (map.op == MapOp::Cast && map.result == x->dtype()) return x;
  if (const std::vector<Value> small = shrink_operands(make, operands, false); !small.empty()) {
    return make.broadcast(make.add(map, small), x->shape());
  }
  if (map.op == MapOp::Where) return simplify_where(make, x, operands[1], operands[2]);
  if (const Value folded = fold_constants(make, map, operands)) return folded;
  if (const Value closed = map_iotas(make, map.op, operands)) return closed;
  if (const Value choice = map_constant_choice(make, map, operands)) return choice;

  switch (map.op) {
    case MapOp::Cast: return simplify_cast(make, x, map.result);
    case MapOp::Not: return simplify_not(make, x);
    case MapOp::Neg: return x->is(MapOp::Neg) ? x->inputs[0] : nullptr;
    default: return operands.size() == 2 ? simplify_binary(make, map.op, x, operands[1]) : nullptr;
  }
}

}  // namespace roost
