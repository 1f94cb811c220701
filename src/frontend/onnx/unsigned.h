#pragma once

#include "frontend/term.h"

/// Kernels have no UInt64, so it is computed on its bits as Int64. Other dtypes pass through unchanged.
namespace roost::onnx {

using frontend::Term;

/// In a type whose sums, products and bit operations give the same bits.
Term as_signed(const Term& x);
Term from_signed(const Term& x, DType dtype);
/// In a type whose elements are in the same order.
Term as_ordered(const Term& x);
Term from_ordered(const Term& x, DType dtype);

/// `a.map(op, b)`, for UInt64 too.
Term combine(MapOp op, const Term& a, const Term& b);

/// Between UInt64 and a float type.
Term unsigned_to_float(const Term& x, DType dtype);
Term float_to_unsigned(const Term& x);

}  // namespace roost::onnx
