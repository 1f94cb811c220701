#include "support/scalar_reference.h"

#include <cmath>
#include <numbers>

#include "roost/error.h"

namespace roost::testing {
namespace {

Scalar on_floats(MapOp op, double a, double b) {
  switch (op) {
    case MapOp::Neg: return -a;
    case MapOp::Abs: return std::abs(a);
    case MapOp::Exp: return std::exp(a);
    case MapOp::Expm1: return std::expm1(a);
    case MapOp::Log: return std::log(a);
    case MapOp::Log1p: return std::log1p(a);
    case MapOp::Sqrt: return std::sqrt(a);
    case MapOp::Rsqrt: return 1 / std::sqrt(a);
    case MapOp::Sin: return std::sin(a);
    case MapOp::Cos: return std::cos(a);
    case MapOp::Tan: return std::tan(a);
    case MapOp::Asin: return std::asin(a);
    case MapOp::Acos: return std::acos(a);
    case MapOp::Atan: return std::atan(a);
    case MapOp::Sinh: return std::sinh(a);
    case MapOp::Cosh: return std::cosh(a);
    case MapOp::Tanh: return std::tanh(a);
    case MapOp::Erf: return std::erf(a);
    case MapOp::Sigmoid: return 1 / (1 + std::exp(-a));
    case MapOp::Gelu: return a / 2 * std::erfc(-a / std::numbers::sqrt2);
    case MapOp::GeluTanh:
      return a / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
    case MapOp::Floor: return std::floor(a);
    case MapOp::Ceil: return std::ceil(a);
    case MapOp::Trunc: return std::trunc(a);
    case MapOp::Round: return std::nearbyint(a);
    case MapOp::IsNan: return std::isnan(a);
    case MapOp::Add: return a + b;
    case MapOp::Sub: return a - b;
    case MapOp::Mul: return a * b;
    case MapOp::Div: return a / b;
    case MapOp::Rem: return std::fmod(a, b);
    case MapOp::Pow: return std::pow(a, b);
    case MapOp::Atan2: return std::atan2(a, b);
    case MapOp::Min: return std::isunordered(a, b) ? a + b : std::min(a, b);
    case MapOp::Max: return std::isunordered(a, b) ? a + b : std::max(a, b);
    case MapOp::Eq: return a == b;
    case MapOp::Ne: return a != b;
    case MapOp::Lt: return a < b;
    case MapOp::Le: return a <= b;
    default: throw UnsupportedError("no reference for " + to_string(op) + " on floats");
  }
}

/// Holds the exact result of any one step on 64-bit integers.
using Wide = __int128;

Wide power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  const Wide root = power(static_cast<int64_t>(base * base), exponent / 2);
  return static_cast<int64_t>(exponent % 2 == 1 ? root * base : root);
}

Wide on_integers(MapOp op, Wide a, Wide b) {
  const bool shifts_out = b < 0 || b > 63;
  switch (op) {
    case MapOp::Neg: return -a;
    case MapOp::Abs: return a < 0 ? -a : a;
    case MapOp::Not: return ~a;
    case MapOp::Add: return a + b;
    case MapOp::Sub: return a - b;
    case MapOp::Mul: return a * b;
    case MapOp::Div: return b == 0 ? 0 : a / b;
    case MapOp::Rem: return b == 0 ? 0 : a % b;
    case MapOp::Pow: return power(a, b);
    case MapOp::Min: return a < b ? a : b;
    case MapOp::Max: return a < b ? b : a;
    case MapOp::And: return a & b;
    case MapOp::Or: return a | b;
    case MapOp::Xor: return a ^ b;
    case MapOp::ShiftLeft: return shifts_out ? 0 : a << b;
    case MapOp::ShiftRight: return a >> (shifts_out ? 64 : b);
    default: throw UnsupportedError("no reference for " + to_string(op) + " on integers");
  }
}

}  // namespace

Scalar apply(MapOp op, DType dtype, const Scalar& a, const Scalar& b) {
  if (is_float(dtype)) return on_floats(op, std::get<double>(a), std::get<double>(b));
  const auto left = scalar_as<int64_t>(a);
  const auto right = scalar_as<int64_t>(b);
  if (op == MapOp::Eq) return left == right;
  if (op == MapOp::Ne) return left != right;
  if (op == MapOp::Lt) return left < right;
  if (op == MapOp::Le) return left <= right;
  if (op == MapOp::Not && dtype == DType::Bool) return left == 0;
  return convert(static_cast<int64_t>(on_integers(op, left, right)), dtype);
}

}  // namespace roost::testing
