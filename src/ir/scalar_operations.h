// What each MapOp that gives its operands' type does to one element; a unary one ignores `b`. Always inlined,
// so that a constant `op` leaves only its own case.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "roost/operators.h"

namespace roost {

inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

[[gnu::always_inline]] inline int64_t on_integers(MapOp op, int64_t a, int64_t b) {
  // Unsigned arithmetic wraps.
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
    case MapOp::Div: return b == 0 ? 0 : (b == -1 ? negated : a / b);
    case MapOp::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case MapOp::Pow: return integer_power(a, b);
    case MapOp::Min: return a < b ? a : b;
    case MapOp::Max: return a < b ? b : a;
    case MapOp::And: return a & b;
    case MapOp::Or: return a | b;
    case MapOp::Xor: return a ^ b;
    case MapOp::ShiftLeft: return static_cast<int64_t>(right > 63 ? 0 : left << right);
    case MapOp::ShiftRight: return a >> (right > 63 ? 63 : right);
    default: return 0;
  }
}

[[gnu::always_inline]] inline uint8_t on_bools(MapOp op, uint8_t a, uint8_t b) {
  switch (op) {
    case MapOp::Not: return a ^ 1;
    case MapOp::And:
    case MapOp::Min:
    case MapOp::Mul: return a & b;
    case MapOp::Or:
    case MapOp::Max:
    case MapOp::Add: return a | b;
    case MapOp::Xor: return a ^ b;
    default: return 0;
  }
}

template <class T>
[[gnu::always_inline]] inline T on_floats(MapOp op, T a, T b) {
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
    case MapOp::Gelu: return a / 2 * std::erfc(-a / std::numbers::sqrt2_v<T>);
    case MapOp::GeluTanh:
      return a / (1 + std::exp(-2 * std::sqrt(2 / std::numbers::pi_v<T>) * a * (1 + T(0.044715) * a * a)));
    case MapOp::Floor: return std::floor(a);
    case MapOp::Ceil: return std::ceil(a);
    case MapOp::Trunc: return std::trunc(a);
    case MapOp::Round: return std::nearbyint(a);
    case MapOp::Add: return a + b;
    case MapOp::Sub: return a - b;
    case MapOp::Mul: return a * b;
    case MapOp::Div: return a / b;
    case MapOp::Rem: return std::fmod(a, b);
    case MapOp::Pow: return std::pow(a, b);
    case MapOp::Atan2: return std::atan2(a, b);
    // Both tests are always made, so that a loop over this has no branch.
    case MapOp::Min: return (int{b < a} | int{std::isnan(b)}) != 0 ? b : a;
    case MapOp::Max: return (int{a < b} | int{std::isnan(b)}) != 0 ? b : a;
    default: return 0;
  }
}

}  // namespace roost
