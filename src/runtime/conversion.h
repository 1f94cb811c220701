#pragma once

#include "target/mover.h"

namespace roost {

/// Row-major, and on a device aligned to its elements. It is `tensor` itself where that will do.
Tensor made_dense(const Tensor& tensor, int threads);

struct Converted {
  Tensor tensor;
  /// A finite value has become infinite.
  bool has_overflowed = false;
};

/// A dense tensor as another float type: on its own device if that can convert, else on the host. It is
/// `dense` itself if that has the dtype already.
Converted converted(const Tensor& dense, DType dtype, int threads);

/// Whether two tensors of one shape, on any devices, have the same bits once both are in `dtype`.
bool are_equal_as(DType dtype, const Tensor& first, const Tensor& second);

}  // namespace roost
