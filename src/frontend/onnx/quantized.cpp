#include "frontend/onnx/quantized.h"

#include <algorithm>
#include <climits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/convolution.h"
#include "frontend/onnx/expect.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

// Integer sums run on the float kernels. Every float type holds the operands, whatever `precision` makes of
// them, and the depth is cut into chunks whose sums stay among the integers that Float32 holds.
constexpr int64_t exact_in_float32 = 1 << 24;
/// Beyond this many, one Float64 sum does the work.
constexpr int64_t most_chunks = 32;

/// The Int64 sum of `part(start, length, dtype)` over chunks of `depth`, whose each position adds at most
/// `largest_term`. `dtype` is that of the part's sums.
template <class Part>
Term sum_in_chunks(const Size& depth, int64_t largest_term, const Part& part) {
  const int64_t longest = exact_in_float32 / std::max<int64_t>(largest_term, 1);
  if (provably_le(depth, longest)) return part(0, depth, DType::Float32).to(DType::Int64);
  if (!depth.is_constant() || depth.constant() > longest * most_chunks)
    return part(0, depth, DType::Float64).to(DType::Int64);
  const int64_t total = depth.constant();
  const int64_t length = ceil_div(total, ceil_div(total, longest)).constant();
  Term sum = part(0, length, DType::Float32).to(DType::Int64);
  for (int64_t start = length; start < total; start += length)
    sum = sum + part(start, std::min(length, total - start), DType::Float32).to(DType::Int64);
  return sum;
}

Term expect_bytes(const Term& x, Value zero) {
  if (x->dtype() != DType::Int8 && x->dtype() != DType::UInt8)
    fail<UnsupportedError>("on {} rather than int8 or uint8", to_string(x->dtype()));
  if (zero != nullptr && zero->dtype() != x->dtype())
    fail<FormatError>("expected a zero point of {}, found {}", to_string(x->dtype()),
                      to_string(zero->dtype()));
  return x;
}

Term as_number(const Term& x) {
  return element_count(x->shape()) == 1 ? x.with(x.builder().reshape(x, {})) : x;
}

Term by_row(const Term& parameter) {
  const Term x = as_number(parameter);
  return x->rank() == 1 ? x.with(unsqueeze(x.builder(), x, 1)) : x;
}

/// A matrix and its zero point, both moved so that the matrix lies in [-128, 127].
struct Centered {
  Term values;
  std::optional<Term> zero;
};

Centered center(const Term& x, Value zero) {
  const double middle = expect_bytes(x, zero)->dtype() == DType::UInt8 ? 128 : 0;
  Centered centered{x.to(DType::Float32) - middle, std::nullopt};
  if (zero != nullptr) centered.zero = x.with(zero).to(DType::Int64) - middle;
  if (zero == nullptr && middle != 0) centered.zero = x.to(DType::Int64).like(-middle);
  return centered;
}

Term matrix_product(const Centered& a, const Centered& b) {
  GraphBuilder& builder = a.values.builder();
  const Size& depth = b.values->size(-2);
  builder.require({a.values->size(-1) - depth, Requirement::Test::Zero,
                   fmt::format("the inner sizes of {} and {} to be equal", to_string(a.values->shape()),
                               to_string(b.values->shape()))});
  Term sums =
      sum_in_chunks(depth, int64_t{128} * 128, [&](const Size& start, const Size& length, DType dtype) {
        const DType narrow = dtype == DType::Float32 ? DType::Float16 : dtype;
        const Value rounded = builder.matmul(builder.slice(a.values.to(narrow), -1, start, length),
                                             builder.slice(b.values.to(narrow), -2, start, length));
        const Value product = rounded->is<op::Reshape>() ? rounded->inputs[0] : rounded;
        return a.values.with(
            builder.reshape(builder.add(op::MatMul{dtype}, product->inputs), rounded->shape()));
      });
  const auto total = [&](const Term& x, int axis) {
    return x.with(builder.reduce(ReduceOp::Sum, x.to(DType::Int64), {axis}));
  };
  Term columns = total(b.values, -2);
  if (b.zero) {
    sums = sums - total(a.values, -1) * *b.zero;
    columns = columns - *b.zero * columns.with(builder.size_value(depth));
  }
  return a.zero ? sums - columns * *a.zero : sums;
}

}  // namespace

Quantization per_tensor(Call& call, int first) {
  const auto one = [&](int input, std::string_view name) {
    return expect_shape(as_number(call.parameter(input)), name, {});
  };
  return {one(first, "a scale"), call.has(first + 1) ? Value(one(first + 1, "a zero point")) : nullptr};
}

Term spread(const Term& parameter, const Shape& shape, int64_t axis, int64_t block) {
  constexpr std::string_view name = "a scale or zero point";
  if (element_count(parameter->shape()) == 1) return as_number(parameter);
  GraphBuilder& builder = parameter.builder();
  const int along = normalize_axis(axis, static_cast<int>(shape.size()));
  if (block <= 0) {
    Shape column(shape.size() - along, 1);
    column[0] = shape[along];
    return parameter.with(builder.reshape(expect_shape(parameter, name, {shape[along]}), column));
  }
  Shape blocks = shape;
  blocks[along] = ceil_div(shape[along], block);
  const Value spaced = unsqueeze(builder, expect_shape(parameter, name, blocks), along + 1);
  blocks.insert(blocks.begin() + along + 1, block);
  const Value repeated = merge_axes(builder, builder.broadcast(spaced, blocks), along, along + 2);
  return parameter.with(builder.slice(repeated, along, 0, shape[along]));
}

Term dequantize(const Term& codes, const Quantization& quantization) {
  const DType wide = quantization.scale->dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  // A difference of 32-bit codes has to be taken before it is rounded.
  const DType exact = bit_width(codes->dtype()) > 16 && is_integer(codes->dtype()) ? DType::Int64 : wide;
  Term steps = convert_to(codes, exact);
  if (quantization.zero != nullptr) steps = steps - convert_to(codes.with(quantization.zero), exact);
  return steps.to(wide) * convert_to(quantization.scale, wide);
}

Term quantize(const Term& x, const Quantization& quantization, DType dtype) {
  return round_to_codes(x.to(DType::Float32) / convert_to(quantization.scale, DType::Float32),
                        quantization.zero, dtype);
}

Term round_to_codes(const Term& steps, Value zero, DType dtype, bool saturate) {
  const auto shifted = [&](const Term& x) { return zero ? x + convert_to(x.with(zero), x->dtype()) : x; };
  if (is_small_float(dtype)) return convert_to(shifted(steps), dtype, {saturate});
  const IntegerRange range = range_of(dtype);
  const Term whole = steps.map(MapOp::Round).to(bit_width(dtype) > 16 ? DType::Float64 : steps->dtype());
  return convert_to(clamp(shifted(whole), range.least, range.greatest), dtype);
}

Quantization span_of(const Term& x) {
  GraphBuilder& builder = x.builder();
  // The greatest of -x and of x, found together, and row by row first so that the work spreads over the
  // device.
  const int split = std::max(x->rank() - 1, 0);
  const Value rows =
      merge_axes(builder, merge_axes(builder, x.to(DType::Float32), split, x->rank()), 0, split);
  const Term signs = x.with(builder.reshape(progression(builder, 2, -1, 2), {2, 1, 1})).to(DType::Float32);
  const Value of_rows = builder.reduce(ReduceOp::Max, x.with(rows) * signs, {2});
  const Term reach = x.with(builder.reduce(ReduceOp::Max, of_rows, {1})).map(MapOp::Max, 0);
  const Term below = as_number(x.with(builder.slice(reach, 0, 0, 1)));
  const Term width = as_number(x.with(builder.slice(reach, 0, 1, 1))) + below;
  const Term scale = where(width == 0, width.like(1), width / 255);
  return {scale, round_to_codes(below / scale, nullptr, DType::UInt8)};
}

Term integer_product(const Term& a, Value a_zero, const Term& b, Value b_zero) {
  GraphBuilder& builder = a.builder();
  expect_rank(a, "A", 1, INT_MAX);
  expect_rank(b, "B", 1, INT_MAX);
  const Term left = a->rank() == 1 ? a.with(unsqueeze(builder, a, 0)) : a;
  const Term right = b->rank() == 1 ? b.with(unsqueeze(builder, b, 1)) : b;
  const Term sums = matrix_product(center(left, a_zero ? Value(by_row(a.with(a_zero))) : nullptr),
                                   center(right, b_zero ? Value(as_number(b.with(b_zero))) : nullptr));
  std::vector<int> added;
  if (a->rank() == 1) added.push_back(sums->rank() - 2);
  if (b->rank() == 1) added.push_back(sums->rank() - 1);
  return sums.with(drop_axes(builder, sums, added));
}

Term integer_convolution(Call& call, const Term& x, Value x_zero, const Term& weights, Value weights_zero) {
  GraphBuilder& builder = call.builder;
  const auto steps = [&](const Term& codes, Value zero, int axis) {
    const Term values = expect_bytes(codes, zero).to(DType::Float32);
    return zero ? values - spread(codes.with(zero), codes->shape(), axis).to(DType::Float32) : values;
  };
  const Term filters = steps(expect_rank(weights, "w", 3, INT_MAX), weights_zero, 0);
  const Term image = steps(expect_rank(x, "x", weights->rank()), x_zero, 1);
  const Size& depth = filters->size(1);
  const Value groups = split_axis(builder, image, 1, {call.integer("group", 1), depth});
  const int64_t window = call.fixed(element_count(std::span(filters->shape()).subspan(2)));
  return sum_in_chunks(depth, window * 255 * 255, [&](const Size& start, const Size& length, DType dtype) {
    const Value part = merge_axes(builder, builder.slice(groups, 2, start, length), 1, 3);
    return x.with(convolve(call, builder.cast(part, dtype),
                           builder.cast(builder.slice(filters, 1, start, length), dtype)));
  });
}

Term product_scale(const Term& a_scale, const Term& b_scale) {
  return by_row(a_scale).to(DType::Float32) * as_number(b_scale).to(DType::Float32);
}

}  // namespace roost::onnx
