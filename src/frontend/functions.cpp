#include "frontend/functions.h"

#include <limits>
#include <numbers>

namespace roost::frontend {
namespace {

/// Past this, asinh(x) and acosh(x) equal log(2x) in any float type, and x squared may overflow.
constexpr double hyperbolic_limit = 1e9;

}  // namespace

Term asinh(const Term& x) {
  const Term a = x.map(MapOp::Abs);
  const Term near = (a + a * a / ((a * a + 1).map(MapOp::Sqrt) + 1)).map(MapOp::Log1p);
  return where(a > hyperbolic_limit, a.map(MapOp::Log) + std::numbers::ln2, near) * sign(x);
}

Term acosh(const Term& x) {
  const Term near = (x - 1 + (x - 1).map(MapOp::Sqrt) * (x + 1).map(MapOp::Sqrt)).map(MapOp::Log1p);
  return where(x > hyperbolic_limit, x.map(MapOp::Log) + std::numbers::ln2, near);
}

Term atanh(const Term& x) { return (x.map(MapOp::Log1p) - (-x).map(MapOp::Log1p)) * 0.5; }
Term reciprocal(const Term& x) { return x.like(1) / x; }
Term is_infinite(const Term& x) { return x.map(MapOp::Abs) == std::numeric_limits<double>::infinity(); }

Term silu(const Term& x) { return x * x.map(MapOp::Sigmoid); }
Term mish(const Term& x) { return x * softplus(x).map(MapOp::Tanh); }
Term leaky_relu(const Term& x, const Term& slope) { return where(x > 0, x, x * slope); }

Term exponential_linear(const Term& x, double alpha, double scale, double input_scale) {
  return where(x > 0, x, (x * input_scale).map(MapOp::Expm1) * alpha) * scale;
}

}  // namespace roost::frontend
