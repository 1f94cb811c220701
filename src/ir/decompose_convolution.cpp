#include "ir/decompose_convolution.h"

#include <algorithm>
#include <numeric>

#include "ir/windows.h"

namespace roost {
namespace {

/// The sums of a convolution in which each result reads one channel, one load for each place in the window.
Value sum_taps(GraphBuilder& b, Value x, Value weights, const std::vector<AxisReads>& reads) {
  const DType wide = arithmetic_type(x->dtype());
  const std::vector<Value> taps = gather_taps(b, x, 1, reads, int64_t{0});
  const Size copies = floor_div(weights->size(-1), x->size(-1));
  weights = b.reshape(b.cast(weights, wide), {std::ssize(taps), x->size(-1), copies});
  Value sum = nullptr;
  for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
    Shape shape = taps[tap]->shape();
    shape.emplace_back(1);
    const Value term =
        b.map(MapOp::Mul, {b.reshape(b.cast(taps[tap], wide), shape), b.slice(weights, 0, tap, 1)});
    sum = sum != nullptr ? b.map(MapOp::Add, {sum, term}) : term;
  }
  return sum;
}

/// [rows, places, C] times [places, C / groups, O], as [rows, groups, O / groups].
Value multiply_groups(GraphBuilder& b, const op::Conv& conv, Value patches, Value weights) {
  const Size& rows = patches->size(0);
  const Size& places = patches->size(1);
  const Size& channels = weights->size(-2);
  const Size columns = floor_div(weights->size(-1), conv.groups);
  const DType wide = arithmetic_type(patches->dtype());
  if (channels == 1) {
    const Value terms = b.map(MapOp::Mul, {b.reshape(b.cast(patches, wide), {rows, places, conv.groups, 1}),
                                           b.reshape(b.cast(weights, wide), {places, conv.groups, columns})});
    return b.reduce(ReduceOp::Sum, terms, {1});
  }
  patches = b.transpose(b.reshape(patches, {rows, places, conv.groups, channels}), {2, 0, 1, 3});
  weights = b.swap_axes(b.reshape(weights, {places * channels, conv.groups, columns}), 0, 1);
  const Value sums = b.add(op::MatMul{wide, conv.tf32},
                           {b.reshape(patches, {conv.groups, rows, places * channels}), weights});
  return b.swap_axes(sums, 0, 1);
}

}  // namespace

Value decompose_convolution(GraphBuilder& b, const op::Conv& conv, const std::vector<Value>& inputs) {
  const Value x = inputs[0];
  const Value weights = inputs[1];
  std::vector<AxisReads> reads;
  Shape shape{x->size(0)};
  Size places = 1;
  for (const op::WindowAxis& axis : conv.window) {
    reads.push_back(window_reads(b, axis, x->size(static_cast<int>(shape.size()))));
    shape.push_back(axis.length);
    places = places * axis.size;
  }
  const Size rows = element_count(shape);
  shape.push_back(weights->size(-1));

  const Value patches = gather_windows(b, x, 1, reads, int64_t{0});
  if (conv.groups == 1) {
    const Size depth = places * x->size(-1);
    std::vector<Value> operands = inputs;
    operands[0] = patches;
    operands[1] = b.reshape(weights, {places, x->size(-1), shape.back()});
    // An image that lies channels first is copied fastest in that order.
    if (const auto* move = x->as<op::Transpose>();
        move != nullptr && move->order == to_channels_last(x->rank())) {
      std::vector<int> order(patches->rank());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + x->rank() - 1, order.end() - 1, order.end());
      operands[0] = b.transpose(patches, order);
      operands[1] = b.swap_axes(operands[1], 0, 1);
    }
    operands[0] = b.reshape(operands[0], {rows, depth});
    operands[1] = b.reshape(operands[1], {depth, shape.back()});
    return b.reshape(b.add(op::MatMul{conv.result, conv.tf32}, operands), shape);
  }
  Value sums = weights->size(-2) == 1 && is_worth_unrolling(reads)
                   ? sum_taps(b, x, weights, reads)
                   : multiply_groups(b, conv, b.reshape(patches, {rows, places, x->size(-1)}), weights);
  sums = b.reshape(sums, shape);
  if (inputs.size() == 3) sums = b.map(MapOp::Add, {sums, b.cast(inputs[2], sums->dtype())});
  return b.cast(sums, conv.result);
}

}  // namespace roost
