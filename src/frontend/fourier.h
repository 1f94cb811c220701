#pragma once

#include "frontend/term.h"

namespace roost::frontend {

struct Complex {
  Term real;
  Term imaginary;
};

/// The discrete Fourier transform along the last axis, whose size is fixed, in O(N log N).
Complex fourier(const Complex& x);
/// Its inverse, with the division by N.
Complex inverse_fourier(const Complex& x);

}  // namespace roost::frontend
