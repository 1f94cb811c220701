#pragma once

#include "frontend/term.h"

/// Functions of one float that model formats share.
namespace roost::frontend {

Term asinh(const Term& x);
Term acosh(const Term& x);
Term atanh(const Term& x);
Term reciprocal(const Term& x);
Term is_infinite(const Term& x);

Term silu(const Term& x);
Term mish(const Term& x);
/// x where it is positive, else x * slope.
Term leaky_relu(const Term& x, const Term& slope);
/// scale * (x where it is positive, else alpha * expm1(x * input_scale))
Term exponential_linear(const Term& x, double alpha, double scale, double input_scale);

}  // namespace roost::frontend
