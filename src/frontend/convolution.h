#pragma once

#include "frontend/window.h"

/// Convolutions as model formats lay them out: images are [N, C, space...]. Weights have a fixed shape.
namespace roost::frontend {

struct Convolution {
  Slidings slidings;
  int64_t groups = 1;
};

/// `weights` is [O, C / groups, size...] in x's dtype, and `bias` is [O] or null. The result has x's dtype
/// too, so integers are cast to the dtype of their sums first.
Value convolve(GraphBuilder& builder, Value x, Value weights, Value bias, const Convolution& convolution);

/// `weights` is [C, O / groups, size...]. The padding is cut off the result, or added where it is negative.
Value convolve_transposed(GraphBuilder& builder, Value x, Value weights, Value bias,
                          const Convolution& convolution);

/// [..., C, space...] -> [..., C * size..., windows]: each window as a column.
Value image_to_columns(GraphBuilder& builder, Value x, const Slidings& slidings);
/// The reverse, with a sum where windows overlap.
Value columns_to_image(GraphBuilder& builder, Value columns, const Shape& space, const Slidings& slidings);

}  // namespace roost::frontend
