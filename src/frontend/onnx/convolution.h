#pragma once

#include "frontend/convolution.h"
#include "frontend/onnx/call.h"

namespace roost::onnx {

/// The attributes strides, dilations and pads, for windows of these sizes.
frontend::Slidings read_explicit_slidings(Call& call, const std::vector<int64_t>& sizes);
/// The same with auto_pad, on `x`, which is [N, C, space...].
frontend::Slidings read_slidings(Call& call, Value x, const std::vector<int64_t>& sizes);

/// Conv with the node's attributes, on the given operands. frontend::convolve says what they are.
Value convolve(Call& call, Value x, Value weights, Value bias = nullptr);

}  // namespace roost::onnx
