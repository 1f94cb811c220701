// Softmax and the norms: both combine each element with statistics of its row.

#include <cmath>

#include "passes/recognize/patterns.h"
#include "passes/simplify/affine.h"

namespace roost {
namespace {

/// A statistic before the steps that keep its values and their order.
Value bare(Value statistic) {
  while (is_float_cast(statistic) || statistic->is<op::Reshape>() ||
         (statistic->is<op::Broadcast>() && element_count(statistic->shape()) == 1)) {
    statistic = statistic->inputs[0];
  }
  return statistic;
}

/// The statistic that `x` repeats along `axis`, with one value for each row; else null.
Value statistic_along(Value x, int axis) {
  if (!x->is<op::Broadcast>()) return nullptr;
  Shape rows = x->shape();
  rows[axis] = 1;
  const Value core = x->inputs[0];
  return core->shape() == rows || (core->rank() == 0 && element_count(rows) == 1) ? bare(core) : nullptr;
}

/// What `statistic` reduces along `axis`, before any widening; else null.
Value reduced_operand(Value statistic, ReduceOp op, int axis) {
  if (statistic == nullptr || statistic->op != Operator(op::Reduce{op, {axis}})) return nullptr;
  return before_widening(statistic->inputs[0]);
}

/// What `statistic` is the mean of along the last axis of `like`; else null.
Value averaged_operand(Value statistic, Value like) {
  if (statistic == nullptr || (!statistic->is(MapOp::Div) && !statistic->is(MapOp::Mul))) return nullptr;
  const Size& count = like->size(-1);
  if (const auto scaled = as_scaled(statistic)) {
    // A count that is off by one, as in a sample variance, is within 16-bit rounding.
    const DType accuracy = arithmetic_type(statistic->dtype());
    if (!count.is_constant()) return nullptr;
    if (!equal_within_rounding(scaled->factor * static_cast<double>(count.constant()), 1, accuracy))
      return nullptr;
  } else {
    const Value divisor = unbroadcast(statistic->inputs[1]);
    const auto size = divisor->is(MapOp::Cast) ? as_iota(divisor->inputs[0]) : std::nullopt;
    if (!statistic->is(MapOp::Div) || !size || !is_uniform(*size) || size->start != count) return nullptr;
  }
  return reduced_operand(bare(statistic->inputs[0]), ReduceOp::Sum, like->rank() - 1);
}

/// The x of x - mean(x); else null.
Value centered_operand(Value deviation) {
  deviation = before_float_casts(deviation);
  if (!deviation->is(MapOp::Sub)) return nullptr;
  const Value x = before_widening(deviation->inputs[0]);
  return averaged_operand(statistic_along(deviation->inputs[1], x->rank() - 1), x) == x ? x : nullptr;
}

/// The v of a `statistic` that is v to the power `exponent`, which is 1/2 or -1/2; else null.
Value base_of_root(Value statistic, double exponent) {
  if (statistic == nullptr) return nullptr;
  if (statistic->is(MapOp::Div) && constant_of(statistic->inputs[0]) == 1.0) {
    statistic = bare(statistic->inputs[1]);
    exponent = -exponent;
  }
  const bool matches = statistic->is(exponent > 0 ? MapOp::Sqrt : MapOp::Rsqrt) ||
                       (statistic->is(MapOp::Pow) && constant_of(statistic->inputs[1]) == exponent);
  return matches ? bare(statistic->inputs[0]) : nullptr;
}

/// Applies `op` to `inputs` in a type no narrower than the first one's or than `result`, and gives that.
Value apply_as(Simplifier& make, const Operator& op, std::vector<Value> inputs, DType result) {
  if (converts_exactly(inputs[0]->dtype(), result)) inputs[0] = make.cast(inputs[0], result);
  return make.cast(make.add(op, inputs), result);
}

/// numerator / sqrt(spread)
Value match_normalized(Simplifier& make, Value numerator, Value spread, DType result) {
  double epsilon = 0;
  if (spread->is(MapOp::Add)) {
    epsilon = constant_of(spread->inputs[1]).value_or(-1);
    spread = bare(spread->inputs[0]);
  }
  const Value squares = averaged_operand(spread, numerator);
  if (squares == nullptr || !std::isfinite(epsilon) || epsilon < 0) return nullptr;
  if (!squares->is(MapOp::Mul) || squares->inputs[0] != squares->inputs[1]) return nullptr;

  const Value squared = squares->inputs[0];
  Value x = centered_operand(numerator);
  const bool centered = x != nullptr && x == centered_operand(squared);
  if (!centered) x = before_widening(numerator);
  if (!centered && x != before_widening(squared)) return nullptr;
  const Shape row = {x->size(-1)};
  return apply_as(make, op::Norm{epsilon, centered},
                  {x, make.full(row, 1.0, result), make.full(row, -0.0, result)}, result);
}

}  // namespace

Value match_softmax(Simplifier& make, Value root) {
  const Value powers = before_widening(root->inputs[0]);
  if (!root->is(MapOp::Div) || !powers->is(MapOp::Exp)) return nullptr;
  // Without the subtraction, large inputs overflow where a softmax does not.
  const Value shifted = before_widening(powers->inputs[0]);
  if (!shifted->is(MapOp::Sub)) return nullptr;
  const Value x = before_widening(shifted->inputs[0]);
  for (int axis = 0; axis < root->rank(); ++axis) {
    if (reduced_operand(statistic_along(root->inputs[1], axis), ReduceOp::Sum, axis) == powers &&
        reduced_operand(statistic_along(shifted->inputs[1], axis), ReduceOp::Max, axis) == x) {
      return apply_as(make, op::Softmax{axis}, {x}, root->dtype());
    }
  }
  return nullptr;
}

Value match_norm(Simplifier& make, Value root) {
  const bool divides = root->is(MapOp::Div);
  if (root->rank() == 0 || (!divides && !root->is(MapOp::Mul))) return nullptr;
  for (int side = 0; side < (divides ? 1 : 2); ++side) {
    const Value numerator = root->inputs[side];
    const Value spread =
        base_of_root(statistic_along(root->inputs[1 - side], root->rank() - 1), divides ? 0.5 : -0.5);
    if (spread == nullptr) continue;
    if (const Value norm = match_normalized(make, numerator, spread, root->dtype())) return norm;
  }
  return nullptr;
}

Value match_norm_parameter(Simplifier& make, Value root, const Origins& origins) {
  const bool scales = root->is(MapOp::Mul);
  if (!scales && !root->is(MapOp::Add)) return nullptr;
  for (const int side : {0, 1}) {
    const Value operand = root->inputs[side];
    const Value norm = is_float_cast(operand) ? operand->inputs[0] : operand;
    if (!norm->is<op::Norm>() || origins.is_shared(norm) || origins.is_shared(operand)) continue;
    if (constant_of(norm->inputs[2]) != 0.0 || (scales && constant_of(norm->inputs[1]) != 1.0)) continue;
    std::vector<Value> inputs = norm->inputs;
    Value& parameter = inputs[scales ? 1 : 2];
    parameter = as_row_vector(make, root->inputs[1 - side]);
    if (parameter != nullptr) return apply_as(make, norm->op, inputs, root->dtype());
  }
  return nullptr;
}

}  // namespace roost
