// ONNX Runtime's operators on quantised tensors.
#include <climits>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/activations.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/quantized.h"
#include "frontend/onnx/table.h"
#include "frontend/products.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// The input `first`, by the scale and zero point after it.
Term real_input(Call& call, int first) { return dequantize(call.tensor(first), per_tensor(call, first + 1)); }

/// `x` by the scale and zero point from the input `first` on, with the dtype of the input `like`.
Value coded_output(Call& call, const Term& x, int first, int like = 0) {
  return quantize(x, per_tensor(call, first), call.tensor(like)->dtype());
}

template <MapOp op>
Value binary(Call& call) {
  return coded_output(call, real_input(call, 0).map(op, real_input(call, 3)), 6);
}

Value sigmoid(Call& call) { return coded_output(call, real_input(call, 0).map(MapOp::Sigmoid), 3); }

Value leaky(Call& call) {
  return coded_output(call, activate(real_input(call, 0), "LeakyRelu", {{call.real("alpha", 0.01F)}}), 3);
}

Value choose(Call& call) {
  return coded_output(call, where(call.tensor(0), real_input(call, 1), real_input(call, 4)), 7, 1);
}

Value softmax(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = real_input(call, 0);
  const int axis = call.axis("axis", x->rank(), -1);
  const Value rows = call.integer("opset") < 13 ? merge_axes(builder, x, axis, x->rank()) : x;
  return coded_output(call, x.with(builder.reshape(builder.softmax(rows, axis), x->shape())), 3);
}

Value concatenate(Call& call) {
  std::vector<Value> parts;
  for (int input = 2; input < call.input_count(); input += 3) parts.push_back(real_input(call, input));
  const int axis = call.axis("axis", call.tensor(2)->rank());
  return coded_output(call, {call.builder, call.builder.concat(parts, axis)}, 0, 2);
}

Value average_globally(Call& call) {
  const Term x = expect_rank(real_input(call, 0), "X", 3, INT_MAX);
  std::vector<int> space(x->rank() - 2);
  std::iota(space.begin(), space.end(), call.flag("channels_last") ? 1 : 2);
  return coded_output(call, x.with(call.builder.mean(x, space)), 3);
}

Value gemm(Call& call) {
  const auto matrix = [&](int input, std::string_view name, std::string_view transposed) {
    const Term x = expect_rank(call.tensor(input), name, 2);
    return call.flag(transposed) ? x.with(call.builder.swap_axes(x, 0, 1)) : x;
  };
  const Term a = matrix(0, "A", "transA");
  Term sums = integer_product(a, call.parameter(2), matrix(3, "B", "transB"), call.parameter(5));
  if (call.has(6))
    sums = sums + a.with(call.builder.broadcast(call.parameter(6), sums->shape())).to(DType::Int64);
  const Term scale = product_scale(call.parameter(1) * call.real("alpha", 1), call.parameter(4));
  if (!call.has(7)) return sums.to(DType::Float32) * scale;
  const Quantization result = per_tensor(call, 7);
  return round_to_codes(sums.to(DType::Float32) * (scale / result.scale), result.zero,
                        result.zero ? result.zero->dtype() : a->dtype());
}

Term plus_bias(Call& call, const Term& x, int input) {
  return call.has(input)
             ? x + x.with(call.builder.broadcast(call.parameter(input), x->shape())).to(x->dtype())
             : x;
}

Value matmul_to_float(Call& call) {
  const Term sums = integer_product(call.tensor(0), optional_parameter(call, 4), call.tensor(1),
                                    optional_parameter(call, 5));
  const Term scaled = sums.to(DType::Float32) * product_scale(call.parameter(2), call.parameter(3));
  return plus_bias(call, scaled, 6).to(call.parameter(2)->dtype());
}

Value quantize_and_matmul(Call& call) {
  const Term a = expect_floats(call.tensor(0), "A");
  const Quantization found = span_of(a);
  const Term sums = integer_product(quantize(a, found, DType::UInt8), found.zero, call.tensor(1),
                                    optional_parameter(call, 3));
  return plus_bias(call, sums.to(DType::Float32) * product_scale(found.scale, call.parameter(2)), 4)
      .to(a->dtype());
}

int64_t bits_of(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail<UnsupportedError>("with {} bits rather than 2, 4 or 8", bits);
  return bits;
}

/// The first `count` codes along the last axis of `bytes`, which holds the low ones first.
Term unpack(const Term& bytes, int64_t bits, const Size& count) {
  GraphBuilder& builder = bytes.builder();
  const Term wide = bytes.with(unsqueeze(builder, bytes, -1)).to(DType::Int64);
  const Term shifted = wide.map(MapOp::ShiftRight, wide.with(progression(builder, 8 / bits, 0, bits)));
  const Term codes = (shifted & wide.like((1 << bits) - 1)).to(DType::UInt8);
  return bytes.with(
      builder.slice(merge_axes(builder, codes, bytes->rank() - 1, codes->rank()), -1, 0, count));
}

/// The weight program expands the matrix, so the product itself is an ordinary one.
Value matmul_few_bits(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term a = expect_floats(call.tensor(0), "A");
  const int64_t depth = positive_integer(call, "K");
  const int64_t columns = positive_integer(call, "N");
  const int64_t block = positive_integer(call, "block_size");
  const int64_t bits = bits_of(call);
  const Size blocks = ceil_div(depth, block);
  call.ignore({"accuracy_level"});
  if (call.flag("weight_prepacked")) fail<UnsupportedError>("with weights packed for one kernel");
  if (element_count(call.tensor(1)->shape()) == 0) fail<UnsupportedError>("with empty weights");
  const auto rows = [&](int input, const Size& length) {
    return a.with(builder.reshape(call.tensor(input), {columns, length}));
  };
  const auto by_position = [&](const Term& by_block) {
    if (!call.has(4)) return spread(by_block, {columns, depth}, 1, block);
    return a.with(
        take(builder, by_block, 1, builder.slice(expect_rank(call.tensor(4), "g_idx", 1), 0, 0, depth)));
  };
  Value zero = builder.constant(int64_t{1} << (bits - 1), DType::UInt8);
  if (call.has(3)) {
    const bool is_packed = call.tensor(3)->dtype() == DType::UInt8;
    zero =
        by_position(is_packed ? unpack(rows(3, ceil_div(blocks * bits, 8)), bits, blocks) : rows(3, blocks));
  }
  const Term codes = unpack(rows(1, ceil_div(blocks * block * bits, 8)), bits, depth);
  const Term weights = dequantize(codes, {by_position(rows(2, blocks)), zero}).to(a->dtype());
  return product_plus(builder, a, builder.swap_axes(weights, 0, 1), optional_parameter(call, 5));
}

Value gather_blocks(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term data = call.tensor(0);
  const int picked_axis = call.axis("gather_axis", data->rank(), 0);
  const int block_axis = call.axis("quantize_axis", data->rank(), 1);
  const bool is_bytes = data->dtype() == DType::UInt8;
  call.ignore({"bits"});
  const int64_t bits = is_bytes ? bits_of(call) : 8;
  if (bits < 8 && picked_axis == data->rank() - 1) fail<UnsupportedError>("along the packed axis");
  Shape shape = data->shape();
  shape.back() = shape.back() * (8 / bits);
  int64_t block = call.integer("block_size", 128);
  if (block <= 0) block = call.fixed(max(shape[block_axis], 1));
  Shape blocks = shape;
  blocks[block_axis] = ceil_div(shape[block_axis], block);

  // An index out of range gives zeros.
  const Term given = call.tensor(1);
  const Term flat =
      given.with(from_front(builder, merge_axes(builder, given, 0, given->rank()), shape[picked_axis]));
  const Term inside = (flat > -1) & (flat < flat.with(builder.size_value(shape[picked_axis])));
  const Term positions = where(inside, flat, flat.like(0));
  const auto picked = [&](Value x, const Term& at) { return data.with(take(builder, x, picked_axis, at)); };
  const auto unpacked = [&](const Term& x, const Size& count) {
    return bits < 8 ? unpack(x, bits, count) : x;
  };
  const Term codes = unpacked(picked(data, positions), shape.back());
  const auto parameter = [&](const Term& by_block) {
    if (picked_axis == block_axis) return picked(by_block, positions / static_cast<double>(block));
    return spread(picked(by_block, positions), codes->shape(), block_axis, block);
  };
  Value zero = is_bytes ? builder.constant(int64_t{1} << (bits - 1), DType::UInt8) : nullptr;
  if (call.has(3))
    zero = parameter(
        expect_shape(unpacked(expect_rank(call.tensor(3), "zero_points", data->rank()), blocks.back()),
                     "zero_points", blocks));
  const Term values =
      dequantize(codes, {parameter(data.with(builder.broadcast(call.tensor(2), blocks))), zero});
  const Term result = where(spread(inside, values->shape(), picked_axis), values, values.like(0));
  return split_axis(builder, result.to(call.tensor(2)->dtype()), picked_axis, given->shape());
}

constexpr Lowering table[] = {
    {"com.microsoft.DynamicQuantizeMatMul", quantize_and_matmul},
    {"com.microsoft.GatherBlockQuantized", gather_blocks},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.MatMulNBits", matmul_few_bits},
    {"com.microsoft.QGemm", gemm},
    {"com.microsoft.QLinearAdd", binary<MapOp::Add>},
    {"com.microsoft.QLinearConcat", concatenate},
    {"com.microsoft.QLinearGlobalAveragePool", average_globally},
    {"com.microsoft.QLinearLeakyRelu", leaky},
    {"com.microsoft.QLinearMul", binary<MapOp::Mul>},
    {"com.microsoft.QLinearSigmoid", sigmoid},
    {"com.microsoft.QLinearSoftmax", softmax},
    {"com.microsoft.QLinearWhere", choose},
};

}  // namespace

std::span<const Lowering> microsoft_quantization_lowerings() { return table; }

}  // namespace roost::onnx
