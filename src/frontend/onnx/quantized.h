#pragma once

#include "frontend/onnx/call.h"

/// Arithmetic on quantised tensors, for the standard operators and ONNX Runtime's.
namespace roost::onnx {

/// value = (code - zero) * scale. Both broadcast to the tensor, and `zero` may be null.
struct Quantization {
  Term scale;
  Value zero;
};

/// From the input `first` and the one after it, each with one element.
Quantization per_tensor(Call& call, int first);
/// A scale or zero point, made to broadcast to `shape`: it is one element, a vector along `axis`, or for a
/// positive `block` a tensor with an element for each `block` positions along `axis`.
Term spread(const Term& parameter, const Shape& shape, int64_t axis, int64_t block = 0);

/// In Float32, or in Float64 if the scale is.
Term dequantize(const Term& codes, const Quantization& quantization);
Term quantize(const Term& x, const Quantization& quantization, DType dtype);
/// The second half of `quantize`, for values that are divided by their scale already.
Term round_to_codes(const Term& steps, Value zero, DType dtype, bool saturate = true);
/// The UInt8 quantisation that spans `x` and zero.
Quantization span_of(const Term& x);

/// Int64: exactly (a - a_zero) @ (b - b_zero), for 8-bit operands. A zero point is null, one element, or one
/// for each row of `a` or column of `b`.
Term integer_product(const Term& a, Value a_zero, const Term& b, Value b_zero);
/// Int64: the same for the node's convolution. `weights_zero` may have an element for each output channel.
Term integer_convolution(Call& call, const Term& x, Value x_zero, const Term& weights, Value weights_zero);
/// The Float32 that one unit of `integer_product` stands for.
Term product_scale(const Term& a_scale, const Term& b_scale);

}  // namespace roost::onnx
