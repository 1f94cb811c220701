#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/fail.h"
#include "ir/scalar_operations.h"

namespace roost::cpu {

/// Calls `visitor` with a value of the C++ type that holds an arithmetic `type`.
template <class Visitor>
auto visit_arithmetic(DType type, Visitor visitor) {
  switch (type) {
    case DType::Bool: return visitor(uint8_t{});
    case DType::Int64: return visitor(int64_t{});
    case DType::Float32: return visitor(float{});
    case DType::Float64: return visitor(double{});
    default: fail("a CPU kernel computes in bool, int64, float32 or float64, but found {}", to_string(type));
  }
}

/// One element of a unary or binary operation that applies to T. A unary one ignores `b`.
template <MapOp Op, class T>
[[gnu::always_inline]] inline auto compute(T a, T b) {
  if constexpr (Op == MapOp::IsNan) {
    return uint8_t{std::isnan(a)};
  } else if constexpr (Op == MapOp::Eq) {
    return uint8_t{a == b};
  } else if constexpr (Op == MapOp::Ne) {
    return uint8_t{a != b};
  } else if constexpr (Op == MapOp::Lt) {
    return uint8_t{a < b};
  } else if constexpr (Op == MapOp::Le) {
    return uint8_t{a <= b};
  } else if constexpr (std::is_floating_point_v<T>) {
    return on_floats(Op, a, b);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return on_integers(Op, a, b);
  } else {
    return on_bools(Op, a, b);
  }
}

}  // namespace roost::cpu
