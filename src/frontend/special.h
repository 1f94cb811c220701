#pragma once

#include "frontend/term.h"

/// Special functions. Each computes in Float64, to ten digits or so, and gives its operand's float type.
namespace roost::frontend {

Term erfc(const Term& x);
/// exp(x^2) * erfc(x)
Term scaled_erfc(const Term& x);
Term inverse_erf(const Term& x);
/// The standard normal distribution's quantile, and the logarithm of its distribution function.
Term normal_quantile(const Term& probability);
Term log_normal_probability(const Term& x);
/// Of the absolute value.
Term log_gamma(const Term& x);
Term digamma(const Term& x);
/// The modified Bessel function of the first kind, of order 0 or 1; if `scaled`, times exp(-|x|).
Term bessel_i(const Term& x, int order, bool scaled);

/// The same of the second kind; if `scaled`, times exp(x).
Term bessel_k(const Term& x, int order, bool scaled);
/// Hurwitz's: the sum of (q + k)^-s over k = 0, 1, 2...
Term zeta(const Term& s, const Term& q);

}  // namespace roost::frontend
