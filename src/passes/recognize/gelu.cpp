#include <algorithm>
#include <map>
#include <numbers>

#include "passes/recognize/patterns.h"

namespace roost {
namespace {

/// GELU is x/2 + x/2 * curve(polynomial in x). Comparing expanded polynomials finds it however it is grouped.
/// A key holds the powers of x and of the curve.
using Polynomial = std::map<std::pair<int, int>, double>;

constexpr int deepest_operand = 6;

bool is_arithmetic(Value x) {
  return x->is(MapOp::Add) || x->is(MapOp::Sub) || x->is(MapOp::Mul) || x->is(MapOp::Div);
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, first] : a) {
    for (const auto& [right, second] : b) {
      product[{left.first + right.first, left.second + right.second}] += first * second;
    }
  }
  return product;
}

std::optional<Polynomial> expand(Value value, Value x, Value curve, int depth = deepest_operand) {
  if (value == x) return Polynomial{{{1, 0}, 1.0}};
  if (value == curve) return Polynomial{{{0, 1}, 1.0}};
  if (const auto constant = constant_of(value)) return Polynomial{{{0, 0}, *constant}};
  if (depth == 0 || !is_arithmetic(value)) return std::nullopt;

  auto a = expand(value->inputs[0], x, curve, depth - 1);
  if (!a) return std::nullopt;
  if (const auto scaled = as_scaled(value)) return multiply(*a, {{{0, 0}, scaled->factor}});
  const auto b = expand(value->inputs[1], x, curve, depth - 1);
  if (!b || value->is(MapOp::Div)) return std::nullopt;
  if (value->is(MapOp::Mul)) return multiply(*a, *b);
  for (const auto& [powers, coefficient] : *b)
    (*a)[powers] += value->is(MapOp::Add) ? coefficient : -coefficient;
  return a;
}

bool expands_to(Value value, Value x, Value curve, const Polynomial& expected) {
  const auto found = expand(value, x, curve);
  return found && std::ranges::equal(*found, expected, [&](const auto& term, const auto& exact) {
           return term.first == exact.first && equal_within_rounding(term.second, exact.second, x->dtype());
         });
}

void find_curves(Value value, int depth, std::vector<Value>& curves) {
  if (value->is(MapOp::Erf) || value->is(MapOp::Tanh)) curves.push_back(value);
  if (depth == 0 || !is_arithmetic(value)) return;
  for (const Value input : value->inputs) find_curves(input, depth - 1, curves);
}

Polynomial argument_of(Value curve) {
  constexpr double root_half = std::numbers::sqrt2 / 2;
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (curve->is(MapOp::Erf)) return {{{1, 0}, root_half}};
  return {{{1, 0}, slope}, {{3, 0}, slope * 0.044715}};
}

}  // namespace

Value match_gelu(Simplifier& make, Value root) {
  std::vector<Value> curves;
  find_curves(root, 4, curves);
  for (const Value curve : curves) {
    // Every path down from the curve's argument that avoids the constants passes through x.
    Value x = curve->inputs[0];
    for (int depth = 0; depth < deepest_operand && is_arithmetic(x); ++depth) {
      x = x->inputs[constant_of(x->inputs[0]) ? 1 : 0];
      if (expands_to(curve->inputs[0], x, curve, argument_of(curve)) &&
          expands_to(root, x, curve, {{{1, 0}, 0.5}, {{1, 1}, 0.5}})) {
        return make.map(curve->is(MapOp::Erf) ? MapOp::Gelu : MapOp::GeluTanh, {x});
      }
    }
  }
  return nullptr;
}

}  // namespace roost
