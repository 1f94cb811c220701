#include "frontend/indexing.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "ir/operator_table.h"

namespace roost::frontend {
namespace {

bool provably_not_negative(Value x) {
  const auto not_negative = [](const Size& size) { return provably_le(0, size); };
  if (const auto* iota = x->as<op::Iota>()) {
    return not_negative(iota->start) && std::ranges::all_of(iota->steps, not_negative);
  }
  if (const auto* constant = x->as<op::Constant>()) return scalar_as<double>(constant->value) >= 0;
  return (is_view(*x) || x->is(MapOp::Add)) && std::ranges::all_of(x->inputs, provably_not_negative);
}

Size clamped_position(const Size& position, const Size& extent) {
  // "To the end" is spelled with the largest integer, which no arithmetic may touch.
  constexpr int64_t beyond_any_size = int64_t{1} << 61;
  if (position.is_constant() && position.constant() >= beyond_any_size) return extent;
  if (position.is_constant() && position.constant() <= -beyond_any_size) return 0;
  return max(0, min(from_front(position, extent), extent));
}

}  // namespace

Value unsqueeze(GraphBuilder& builder, Value x, int64_t axis) {
  Shape shape = x->shape();
  shape.insert(shape.begin() + normalize_axis(axis, x->rank() + 1), 1);
  return builder.reshape(x, shape);
}

Value drop_axes(GraphBuilder& builder, Value x, const std::vector<int>& axes) {
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x->size(axis));
  }
  return builder.reshape(x, shape);
}

Value move_axis(GraphBuilder& builder, Value x, int from, int to) {
  from = normalize_axis(from, x->rank());
  std::vector<int> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x->rank()), from);
  return builder.transpose(x, order);
}

Value merge_axes(GraphBuilder& builder, Value x, int first, int end) {
  Shape shape(x->shape().begin(), x->shape().begin() + first);
  shape.push_back(element_count(std::span(x->shape()).subspan(first, end - first)));
  shape.insert(shape.end(), x->shape().begin() + end, x->shape().end());
  return builder.reshape(x, shape);
}

Value split_axis(GraphBuilder& builder, Value x, int axis, const Shape& sizes) {
  Shape shape = x->shape();
  shape.insert(shape.erase(shape.begin() + normalize_axis(axis, x->rank())), sizes.begin(), sizes.end());
  return reshape_inferring(builder, x, shape);
}

Value reshape_inferring(GraphBuilder& builder, Value x, Shape shape) {
  const auto open = std::find(shape.begin(), shape.end(), Size(-1));
  if (open != shape.end()) {
    *open = 1;
    const Size total = element_count(x->shape());
    const Size known = element_count(shape);
    *open = exact_div(total, known).value_or(floor_div(total, known));
  }
  return builder.reshape(x, shape);
}

Value flip(GraphBuilder& builder, Value x, int axis) {
  return builder.slice(x, axis, max(x->size(axis) - 1, 0), x->size(axis), -1);
}

Value tile(GraphBuilder& builder, Value x, const Shape& counts) {
  Shape spaced;
  Shape stretched;
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    spaced.insert(spaced.end(), {1, x->size(axis)});
    stretched.insert(stretched.end(), {counts.at(axis), x->size(axis)});
    result.push_back(counts[axis] * x->size(axis));
  }
  return builder.reshape(builder.broadcast(builder.reshape(x, spaced), stretched), result);
}

Size from_front(const Size& position, const Size& extent) {
  if (provably_le(0, position)) return position;
  if (provably_le(position, -1)) return position + extent;
  return position + extent * min(1, max(0, -position));
}

Value from_front(GraphBuilder& builder, Value positions, const Size& extent) {
  positions = builder.cast(positions, DType::Int64);
  if (provably_not_negative(positions)) return positions;
  return builder.map(MapOp::Where,
                     {builder.map(MapOp::Lt, positions, int64_t{0}),
                      builder.map(MapOp::Add, {positions, builder.size_value(extent)}), positions});
}

std::optional<Size> last_position(Value positions) {
  if (const auto* iota = positions->as<op::Iota>(); iota && provably_not_negative(positions)) {
    Size last = iota->start;
    for (int axis = 0; axis < positions->rank(); ++axis)
      last = last + iota->steps[axis] * (iota->shape[axis] - 1);
    return last;
  }
  if (is_view(*positions) && !positions->is<op::Slice>()) return last_position(positions->inputs[0]);
  if (!positions->is(MapOp::Add)) return std::nullopt;
  const std::optional<Size> last = last_position(positions->inputs[0]);
  const std::optional<Scalar> offset = uniform_value(positions->inputs[1]);
  return last && offset ? std::optional(*last + scalar_as<int64_t>(*offset)) : std::nullopt;
}

SliceBounds slice_bounds(const Size& extent, const Size& start, const Size& end, int64_t step) {
  if (step <= 0) fail<FormatError>("a slice's step must be positive, but it is {}", step);
  const Size first = clamped_position(start, extent);
  return {first, ceil_div(max(0, clamped_position(end, extent) - first), step)};
}

std::vector<Value> split(GraphBuilder& builder, Value x, int axis, const Shape& lengths) {
  const Size& extent = x->size(axis);
  const std::string fitting =
      fmt::format("the parts {} to make up the size {}", to_string(lengths), to_string(extent));
  builder.require(
      {std::accumulate(lengths.begin(), lengths.end(), -extent), Requirement::Test::Zero, fitting});
  std::vector<Value> parts;
  Size start = 0;
  for (const Size& length : lengths) {
    builder.require({length, Requirement::Test::NonNegative, fitting});
    parts.push_back(builder.slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

Value take(GraphBuilder& builder, Value x, int axis, Value indices) {
  axis = normalize_axis(axis, x->rank());
  const Value picked = builder.gather(move_axis(builder, x, axis, 0), {indices});
  std::vector<int> order(picked->rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + indices->rank(), order.begin() + indices->rank() + axis);
  return builder.transpose(picked, order);
}

Value take_along(GraphBuilder& builder, Value x, int axis, Value indices) {
  axis = normalize_axis(axis, x->rank());
  std::vector<Value> positions;
  positions.reserve(x->rank());
  for (int other = 0; other < x->rank(); ++other) {
    positions.push_back(other == axis ? indices : builder.iota(indices->shape(), other));
  }
  return builder.gather(x, positions);
}

Value progression(GraphBuilder& builder, const Size& count, const Size& start, const Size& step) {
  return builder.add(op::Iota{{count}, start, {step}});
}

Value triangle(GraphBuilder& builder, Value x, const Size& diagonal, bool upper) {
  const Value edge = unsqueeze(builder, progression(builder, x->size(-2), diagonal), 1);
  const Value column = progression(builder, x->size(-1));
  const Value kept = upper ? builder.map(MapOp::Le, {edge, column}) : builder.map(MapOp::Le, {column, edge});
  return builder.map(MapOp::Where, {kept, x, builder.constant(int64_t{0}, x->dtype())});
}

Value pad_with_border(GraphBuilder& builder, Value x, int axis, const Size& before, const Size& after,
                      Border border) {
  if (border == Border::Wrap && !(provably_le(0, before) && provably_le(0, after))) {
    // What a negative amount cuts off does not come round again.
    const Value kept =
        builder.slice(x, axis, max(-before, 0), x->size(axis) + min(before, 0) + min(after, 0));
    return pad_with_border(builder, kept, axis, max(before, 0), max(after, 0), border);
  }
  const Size& extent = x->size(axis);
  const Value last = builder.size_value(extent - 1);
  Value position =
      progression(builder, extent + before + after, border == Border::Wrap ? extent - before : -before);
  switch (border) {
    case Border::Reflect:
      builder.require({extent - 1 - max(before, after), Requirement::Test::NonNegative,
                       "a reflected border to be narrower than its axis"});
      position = builder.map(MapOp::Sub, {last, builder.map(MapOp::Abs, {position})});
      position = builder.map(MapOp::Sub, {last, builder.map(MapOp::Abs, {position})});
      break;
    case Border::Replicate:
      position = builder.map(MapOp::Min, {builder.map(MapOp::Max, position, int64_t{0}), last});
      break;
    case Border::Wrap: position = builder.map(MapOp::Rem, {position, builder.size_value(extent)}); break;
  }
  return take(builder, x, axis, position);
}

}  // namespace roost::frontend
