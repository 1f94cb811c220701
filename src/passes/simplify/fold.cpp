#include "passes/simplify/fold.h"

#include <algorithm>
#include <cmath>

namespace roost {
namespace {

template <class T>
std::optional<Scalar> compare(MapOp op, T a, T b) {
  switch (op) {
    case MapOp::Eq: return a == b;
    case MapOp::Ne: return a != b;
    case MapOp::Lt: return a < b;
    case MapOp::Le: return a <= b;
    default: return std::nullopt;
  }
}

std::optional<Scalar> fold_floats(MapOp op, double a, double b) {
  switch (op) {
    case MapOp::Neg: return -a;
    case MapOp::Abs: return std::abs(a);
    case MapOp::Exp: return std::exp(a);
    case MapOp::Log: return std::log(a);
    case MapOp::Sqrt: return std::sqrt(a);
    case MapOp::Rsqrt: return 1 / std::sqrt(a);
    case MapOp::Floor: return std::floor(a);
    case MapOp::Ceil: return std::ceil(a);
    case MapOp::Trunc: return std::trunc(a);
    case MapOp::IsNan: return std::isnan(a);
    case MapOp::Add: return a + b;
    case MapOp::Sub: return a - b;
    case MapOp::Mul: return a * b;
    case MapOp::Div: return a / b;
    case MapOp::Pow: return std::pow(a, b);
    case MapOp::Min: return std::isnan(b) ? b : std::min(a, b);
    case MapOp::Max: return std::isnan(b) ? b : std::max(a, b);
    default: return compare(op, a, b);
  }
}

std::optional<Scalar> fold_integers(MapOp op, int64_t a, int64_t b) {
  // Unsigned arithmetic wraps, as the graph's integers do.
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(-left);
  switch (op) {
    case MapOp::Neg: return negated;
    case MapOp::Abs: return a < 0 ? negated : a;
    case MapOp::Not: return ~a;
    case MapOp::Add: return static_cast<int64_t>(left + right);
    case MapOp::Sub: return static_cast<int64_t>(left - right);
    case MapOp::Mul: return static_cast<int64_t>(left * right);
    case MapOp::Div:
      if (b == -1) return negated;
      return b == 0 ? 0 : a / b;
    case MapOp::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case MapOp::Min: return std::min(a, b);
    case MapOp::Max: return std::max(a, b);
    case MapOp::And: return a & b;
    case MapOp::Or: return a | b;
    case MapOp::Xor: return a ^ b;
    default: return compare(op, a, b);
  }
}

/// A constant as a kernel holds it: 16-bit floats keep Float32 accuracy.
Scalar held(const Scalar& value, DType dtype) {
  return convert(value, is_float(dtype) ? arithmetic_type(dtype) : dtype);
}

std::optional<Scalar> fold_cast(const Scalar& value, DType from, DType to) {
  if (!is_float(from) || !is_integer(to)) return convert(value, to);
  // What a float outside the integer's range becomes is up to the device.
  const double whole = std::trunc(scalar_as<double>(value));
  if (!(std::abs(whole) < 0x1p63)) return std::nullopt;
  const Scalar exact = static_cast<int64_t>(whole);
  return convert(exact, to) == exact ? std::optional(exact) : std::nullopt;
}

}  // namespace

std::optional<Scalar> fold(const op::Map& map, DType dtype, std::span<const Scalar> operands) {
  const Scalar a = held(operands.front(), dtype);
  const Scalar b = held(operands.back(), dtype);
  if (map.op == MapOp::Cast) return fold_cast(a, dtype, map.result);
  if (map.op == MapOp::Not && dtype == DType::Bool) return !scalar_as<bool>(a);
  const auto result = is_float(dtype) ? fold_floats(map.op, scalar_as<double>(a), scalar_as<double>(b))
                                      : fold_integers(map.op, scalar_as<int64_t>(a), scalar_as<int64_t>(b));
  return result ? std::optional(held(*result, map.result)) : std::nullopt;
}

}  // namespace roost
