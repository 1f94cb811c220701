#include "ir/fold.h"

#include <cmath>
#include <type_traits>

#include "ir/scalar_operations.h"

namespace roost {
namespace {

template <class T>
Scalar compute(MapOp op, T a, T b) {
  switch (op) {
    case MapOp::Eq: return a == b;
    case MapOp::Ne: return a != b;
    case MapOp::Lt: return a < b;
    case MapOp::Le: return a <= b;
    case MapOp::IsNan: return std::isnan(a);
    default: break;
  }
  if constexpr (std::is_same_v<T, double>) {
    return on_floats(op, a, b);
  } else {
    return on_integers(op, a, b);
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
  if (map.op == MapOp::Where) return std::nullopt;
  return held(is_float(dtype) ? compute(map.op, scalar_as<double>(a), scalar_as<double>(b))
                              : compute(map.op, scalar_as<int64_t>(a), scalar_as<int64_t>(b)),
              map.result);
}

}  // namespace roost
