#include "frontend/convolution.h"

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/term.h"
#include "ir/windows.h"

namespace roost::frontend {
namespace {

void check_operands(Value x, Value weights, const Convolution& convolution, bool is_transposed) {
  check_slidings(convolution.slidings);
  Shape sizes;
  for (const Sliding& sliding : convolution.slidings) sizes.emplace_back(sliding.size);
  if (sizes.empty() || x->rank() != std::ssize(sizes) + 2 || weights->rank() != x->rank() ||
      Shape(weights->shape().begin() + 2, weights->shape().end()) != sizes) {
    fail<FormatError>("expected an image [N, C, ...] and weights for a window of {}, found {} and {}",
                      to_string(sizes), to_string(x->shape()), to_string(weights->shape()));
  }
  if (convolution.groups < 1 || weights->size(0).constant() % convolution.groups != 0) {
    fail<FormatError>("expected a number of groups that divides the {} {} channels, found {}",
                      to_string(weights->size(0)), is_transposed ? "input" : "output", convolution.groups);
  }
}

Value channels_last(GraphBuilder& builder, Value x, const Size& channels) {
  Shape shape = x->shape();
  shape[1] = channels;
  return builder.transpose(conform(builder, x, shape, "the image"), to_channels_last(x->rank()));
}

Value add_convolution(GraphBuilder& builder, const op::Conv& conv, Value x, Value weights, Value bias) {
  if (bias == nullptr) return builder.add(conv, {x, weights});
  bias = conform(builder, bias, {weights->size(-1)}, "the bias");
  if (is_float(bias->dtype())) return builder.add(conv, {x, weights, bias});
  return builder.map(MapOp::Add, {builder.add(conv, {x, weights}), bias});
}

/// Spreads the weights along `axis` by their dilation, and splits it into [taps, phases]: the result at
/// position q * stride + phase is a plain convolution at q.
Value split_phases(GraphBuilder& builder, Value weights, int axis, const Sliding& sliding) {
  if (sliding.stride == 1) return unsqueeze(builder, flip(builder, weights, axis), axis + 1);
  weights = builder.pad(unsqueeze(builder, weights, axis + 1), axis + 1, 0, sliding.dilation - 1, 0.0);
  weights = builder.slice(merge_axes(builder, weights, axis, axis + 2), axis, 0, sliding.span());
  const Size taps = ceil_div(sliding.span(), sliding.stride);
  weights = builder.pad(weights, axis, 0, taps * sliding.stride - sliding.span(), 0.0);
  return flip(builder, split_axis(builder, weights, axis, {taps, sliding.stride}), axis);
}

/// `count` axes from `first` on, `step` apart.
void append_axes(std::vector<int>& order, int first, int count, int step = 1) {
  for (int i = 0; i < count; ++i) order.push_back(first + i * step);
}

}  // namespace

Value convolve(GraphBuilder& builder, Value x, Value weights, Value bias, const Convolution& convolution) {
  check_operands(x, weights, convolution, false);
  std::vector<int> order;
  append_axes(order, 2, x->rank() - 2);
  append_axes(order, 1, 2, -1);
  const op::Conv conv{slide(builder, convolution.slidings, x->shape()), convolution.groups, x->dtype()};
  const Value image = channels_last(builder, x, weights->size(1) * conv.groups);
  return builder.transpose(add_convolution(builder, conv, image, builder.transpose(weights, order), bias),
                           to_channels_first(x->rank()));
}

Value convolve_transposed(GraphBuilder& builder, Value x, Value weights, Value bias,
                          const Convolution& convolution) {
  check_operands(x, weights, convolution, true);
  const int axes = x->rank() - 2;
  const int64_t groups = convolution.groups;
  const Size& group_outputs = weights->size(1);
  const Value image = channels_last(builder, x, weights->size(0));

  // [G, C / G, O / G, (taps, phases)...] -> [taps..., C / G, G * phases... * O / G]
  for (int axis = axes; axis-- > 0;)
    weights = split_phases(builder, weights, axis + 2, convolution.slidings[axis]);
  weights = split_axis(builder, weights, 0, {groups, floor_div(weights->size(0), groups)});
  std::vector<int> order;
  append_axes(order, 3, axes, 2);
  append_axes(order, 1, 2, -1);
  append_axes(order, 4, axes, 2);
  order.push_back(2);
  weights = builder.transpose(weights, order);
  const Shape columns(weights->shape().begin() + axes + 1, weights->shape().end());
  weights = merge_axes(builder, weights, axes + 1, weights->rank());
  if (bias != nullptr) {
    Shape spaced(columns.size(), 1);
    spaced.front() = groups;
    spaced.back() = group_outputs;
    bias = builder.reshape(conform(builder, bias, {group_outputs * groups}, "the bias"), spaced);
    bias = builder.reshape(builder.broadcast(bias, columns), {weights->size(-1)});
  }

  op::Conv conv{{}, groups, x->dtype()};
  Shape whole{x->size(0)};
  std::vector<SliceBounds> kept;
  for (int axis = 0; axis < axes; ++axis) {
    const Sliding& sliding = convolution.slidings[axis];
    const Size length =
        (x->size(axis + 2) - 1) * sliding.stride + sliding.span() - sliding.before - sliding.after;
    builder.require({length, Requirement::Test::NonNegative, "padding that is no larger than the result"});
    kept.push_back({mod(sliding.before, sliding.stride), length});
    const int64_t taps = weights->size(axis).constant();
    const int64_t dilation = sliding.stride == 1 ? sliding.dilation : 1;
    conv.window.push_back({taps, 1, dilation,
                           (taps - 1) * dilation - floor_div(sliding.before, sliding.stride),
                           ceil_div(kept.back().start + length, sliding.stride)});
    whole.push_back(conv.window.back().length * sliding.stride);
  }
  whole.push_back(group_outputs * groups);

  // [N, positions..., G, phases..., O / G] -> [N, (positions, phases)..., G, O / G]
  order = {0};
  for (int axis = 0; axis < axes; ++axis) append_axes(order, axis + 1, 2, axes + 1);
  append_axes(order, axes + 1, 2, axes + 1);
  Value y = split_axis(builder, add_convolution(builder, conv, image, weights, bias), -1, columns);
  y = builder.reshape(builder.transpose(y, order), whole);
  for (int axis = 0; axis < axes; ++axis) y = builder.slice(y, axis + 1, kept[axis].start, kept[axis].length);
  return builder.transpose(y, to_channels_first(x->rank()));
}

Value image_to_columns(GraphBuilder& builder, Value x, const Slidings& slidings) {
  const int axes = static_cast<int>(slidings.size());
  const int first = x->rank() - axes;
  if (first < 1)
    fail<FormatError>("expected channels and {} axes of space, found {}", axes, to_string(x->shape()));
  std::vector<AxisReads> reads;
  for (const op::WindowAxis& window : slide(builder, slidings, x->shape()))
    reads.push_back(window_reads(builder, window, x->size(first + static_cast<int>(reads.size()))));
  std::vector<int> order;
  append_axes(order, 0, first);
  append_axes(order, first + axes, axes);
  append_axes(order, first, axes);
  const Value columns = builder.transpose(gather_windows(builder, x, first, reads, int64_t{0}), order);
  return merge_axes(builder, merge_axes(builder, columns, first + axes, columns->rank()), first - 1,
                    first + axes);
}

Value columns_to_image(GraphBuilder& builder, Value columns, const Shape& space, const Slidings& slidings) {
  const int axes = static_cast<int>(slidings.size());
  if (columns->rank() < 2)
    fail<FormatError>("expected columns of rank 2 or more, found {}", to_string(columns->shape()));
  const std::vector<op::WindowAxis> window = slide(builder, slidings, space);
  Shape sizes;
  Shape lengths;
  for (const op::WindowAxis& axis : window) {
    sizes.emplace_back(axis.size);
    lengths.push_back(axis.length);
  }
  const int first = columns->rank() - 1;
  Shape shape = columns->shape();
  const Size channels = floor_div(shape[first - 1], element_count(sizes));
  shape[first - 1] = channels * element_count(sizes);
  shape[first] = element_count(lengths);
  Value x = split_axis(builder, conform(builder, columns, shape, "the columns"), -1, lengths);
  sizes.insert(sizes.begin(), channels);
  x = split_axis(builder, x, first - 1, sizes);

  // Each element of the image looks for the window that has it at each place: [space..., size...].
  Shape looked = space;
  looked.insert(looked.end(), sizes.begin() + 1, sizes.end());
  std::vector<Value> positions(2 * window.size());
  Term found(builder, builder.constant(true, DType::Bool));
  std::vector<int> summed;
  for (int axis = 0; axis < axes; ++axis) {
    const op::WindowAxis& along = window[axis];
    const Term place(builder, builder.iota(looked, axes + axis));
    const Term start = place.with(builder.iota(looked, axis)) + place.with(builder.size_value(along.before)) -
                       place * static_cast<double>(along.dilation);
    const auto stride = static_cast<double>(along.stride);
    const AxisReads reads = clamped_reads(builder, start / stride, along.length);
    found = found & place.with(reads.inside) & (start.map(MapOp::Rem, stride) == 0);
    positions[axis] = place;
    positions[axes + axis] = reads.positions;
    summed.push_back(first + axes + axis);
  }
  const Term picked = found.with(gather_from(builder, x, first, positions));
  const ReduceOp sum = x->dtype() == DType::Bool ? ReduceOp::Max : ReduceOp::Sum;
  const Value image = builder.reduce(sum, where(found, picked, picked.like(0)).widened(), summed);
  return builder.cast(drop_axes(builder, image, summed), x->dtype());
}

}  // namespace roost::frontend
