#pragma once

#include "frontend/term.h"

namespace roost::frontend {

/// What Gauss-Jordan elimination with row pivoting leaves, in the operands' arithmetic type.
struct Eliminated {
  /// [..., N]. Their product is the determinant.
  Term pivots;
  /// [..., N, K], which solves `matrix @ solution = right`. It is not finite if a pivot is zero.
  Value solution;
};

/// `matrix` is [..., N, N], and `right` is null or [..., N, K] with the same leading axes.
Eliminated eliminate(GraphBuilder& builder, Value matrix, Value right = nullptr);

Value determinant(GraphBuilder& builder, Value matrix);

struct Cholesky {
  Value lower;
  /// [..., N]: the squares of its diagonal, which are all positive if the matrix is positive definite.
  Term pivots;
};
/// Reads only the lower triangle.
Cholesky cholesky(GraphBuilder& builder, Value matrix);

}  // namespace roost::frontend
