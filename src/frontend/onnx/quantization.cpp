#include "core/fail.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/quantized.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

Quantization quantization_of(Call& call, const Shape& shape) {
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  return {spread(call.parameter(1), shape, axis, block),
          call.has(2) ? Value(spread(call.parameter(2), shape, axis, block)) : nullptr};
}

/// These attributes are zero where they are left to the inputs.
DType dtype_or(Call& call, std::string_view attribute, DType fallback) {
  return call.integer(attribute, 0) == 0 ? fallback : call.dtype(attribute);
}

Value quantize_linear(Call& call) {
  const Term x = call.tensor(0);
  const auto [scale, zero] = quantization_of(call, x->shape());
  const DType dtype = dtype_or(call, "output_dtype", zero ? zero->dtype() : DType::UInt8);
  if (zero && zero->dtype() != dtype)
    fail<FormatError>("expected a zero point of {}, found {}", to_string(dtype), to_string(zero->dtype()));
  const DType precision = dtype_or(call, "precision", DType::Float32);
  const Term steps =
      expect_floats(x.to(precision), "the precision").widened() / convert_to(scale, precision).widened();
  return round_to_codes(steps.to(precision).widened(), zero, dtype, call.flag("saturate", true));
}

Value dequantize_linear(Call& call) {
  const Term codes = call.parameter(0);
  const Quantization quantization = quantization_of(call, codes->shape());
  const DType scale_type = quantization.scale->dtype();
  return dequantize(codes, quantization)
      .to(dtype_or(call, "output_dtype", is_float(scale_type) ? scale_type : DType::Float32));
}

Values quantize_dynamically(Call& call) {
  const Term x = expect_floats(call.tensor(0), "x");
  const Quantization quantization = span_of(x);
  return {quantize(x, quantization, DType::UInt8), quantization.scale, quantization.zero};
}

Value matmul_integer(Call& call) {
  return integer_product(call.tensor(0), optional_parameter(call, 2), call.tensor(1),
                         optional_parameter(call, 3))
      .to(DType::Int32);
}

Value conv_integer(Call& call) {
  return integer_convolution(call, call.tensor(0), optional_parameter(call, 2), call.tensor(1),
                             optional_parameter(call, 3))
      .to(DType::Int32);
}

/// To the quantisation of inputs 6 and 7.
Value requantize(Call& call, const Term& sums, const Term& scale) {
  const Quantization result = per_tensor(call, 6);
  const Term factor = scale / result.scale.to(DType::Float32);
  return round_to_codes(sums.to(DType::Float32) * factor, result.zero, call.parameter(7)->dtype());
}

Value matmul_quantized(Call& call) {
  return requantize(call,
                    integer_product(call.tensor(0), call.parameter(2), call.tensor(3), call.parameter(5)),
                    product_scale(call.parameter(1), call.parameter(4)));
}

Value conv_quantized(Call& call) {
  const Quantization input = per_tensor(call, 1);
  Term sums = integer_convolution(call, call.tensor(0), input.zero, call.tensor(3), call.parameter(5));
  if (call.has(8)) sums = sums + spread(call.parameter(8), sums->shape(), 1).to(DType::Int64);
  return requantize(call, sums, product_scale(input.scale, spread(call.parameter(4), sums->shape(), 1)));
}

constexpr Lowering table[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", conv_quantized},
    {"QLinearMatMul", matmul_quantized},
    {"QuantizeLinear", quantize_linear},
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.QuantizeLinear", quantize_linear},
};

}  // namespace

std::span<const Lowering> quantization_lowerings() { return table; }

}  // namespace roost::onnx
