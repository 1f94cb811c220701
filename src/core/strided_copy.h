#pragma once

#include <vector>

#include "roost/tensor.h"

namespace roost {

struct CopyAxis {
  int64_t extent;
  int64_t to_stride;
  int64_t from_stride;
};

/// The fewest axes, and at least one, that walk two tensors of one shape in step.
std::vector<CopyAxis> copy_axes(const Tensor& to, const Tensor& from);

/// Both are on the host, with one dtype and one shape and any strides.
void copy_on_host(const Tensor& to, const Tensor& from);

/// A row-major tensor with strings of its own.
Tensor copy_strings(const Tensor& from);

}  // namespace roost
