#pragma once

#include <vector>

#include "frontend/term.h"

/// Reading an image at coordinates that are data.
namespace roost::frontend {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };
/// What lies outside the image.
enum class Outside : uint8_t { Zeros, Border, Reflection };

struct Sampling {
  Interpolation interpolation = Interpolation::Linear;
  Outside outside = Outside::Zeros;
  /// The image's edges lie at the centres of its outermost elements, rather than half an element further.
  bool aligns_corners = false;
};

/// `leading` holds Int64 positions along x's first axes, and `coordinates` float ones along the others.
/// All are broadcast together. Gives the terms, in the coordinates' dtype, whose sum is the sample.
std::vector<Term> sample_terms(const Term& x, const std::vector<Value>& leading,
                               const std::vector<Term>& coordinates, const Sampling& sampling);
Term sample(const Term& x, const std::vector<Value>& leading, const std::vector<Term>& coordinates,
            const Sampling& sampling);

/// `x` is [N, C, space...] and `grid` is [N, result..., axes], with the last axis of space first and the
/// edges at -1 and 1. Gives [N, C, result...].
Value grid_sample(const Term& x, const Term& grid, const Sampling& sampling);

/// The grid, [N, space..., axes], of the transforms `theta`, [N, axes, axes + 1].
Value affine_grid(const Term& theta, const Shape& space, bool aligns_corners);

}  // namespace roost::frontend
