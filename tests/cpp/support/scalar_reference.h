#pragma once

#include "roost/operators.h"

namespace roost::testing {

/// A unary or binary `op` other than Cast on values of `dtype`. A unary one ignores `b`.
Scalar apply(MapOp op, DType dtype, const Scalar& a, const Scalar& b);

}  // namespace roost::testing
