// Operators that cut a tensor down or pad it out.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using frontend::Border;

constexpr SizeRange any_sign{-GraphBuilder::largest_size, 0, GraphBuilder::largest_size};

Shape sizes_from(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

/// The first `count`, unless the node names others.
std::vector<int> axes_or_first(Call& call, int input, int rank, size_t count) {
  std::vector<int> axes(std::min<size_t>(count, rank));
  std::iota(axes.begin(), axes.end(), 0);
  if (call.has(input) || call.has("axes")) axes = call.axes("axes", input, rank);
  if (axes.size() != count) fail<FormatError>("expected {} axes, found {}", count, axes.size());
  return axes;
}

/// A slice's start or end, counted from the front and held to [low, high]. One that depends on data is
/// brought there by kernels first, since it may be any integer.
Size bound(Call& call, std::string_view attribute, int input, int64_t position, const Size& extent,
           const Size& low, const Size& high) {
  const Element element =
      call.opset() < 10 ? Element(Scalar(call.integers(attribute).at(position)))
                        : call.scope.workspace.evaluator(false).elements(call.parameter(input)).at(position);
  if (const std::optional<Size> known = as_size(element)) {
    constexpr int64_t beyond_any_size = int64_t{1} << 31;
    if (known->is_constant() && known->constant() >= beyond_any_size - 1 &&
        extent.upper_bound() <= known->constant())
      return high;
    if (known->is_constant() && known->constant() >= beyond_any_size << 30) return high;
    if (known->is_constant() && known->constant() <= -(beyond_any_size << 30)) return low;
    return max(low, min(frontend::from_front(*known, extent), high));
  }
  GraphBuilder& builder = call.builder;
  const Term asked{
      builder, frontend::from_front(builder, builder.slice(call.parameter(input), 0, position, 1), extent)};
  const Term held = asked.map(MapOp::Min, asked.with(builder.size_value(high)))
                        .map(MapOp::Max, asked.with(builder.size_value(low)));
  return builder.measure(held, {low.lower_bound(), 0, std::max<int64_t>(high.upper_bound(), 0)})[0];
}

Value slice(Call& call) {
  Value x = call.tensor(0);
  const auto length_of = [&](std::string_view attribute, int input) {
    if (call.opset() < 10) return std::ssize(call.integers(attribute));
    if (call.parameter(input)->rank() != 1 || !is_integer(call.parameter(input)->dtype()))
      fail<FormatError>("expected a vector of integers as its {}", attribute);
    return call.fixed(call.parameter(input)->size(0));
  };
  const int64_t count = length_of("starts", 1);
  const std::vector<int> axes = axes_or_first(call, 3, x->rank(), count);
  const std::vector<int64_t> steps = call.has(4) ? call.integers(4) : std::vector<int64_t>(count, 1);
  if (length_of("ends", 2) != count || std::ssize(steps) != count || std::ranges::count(steps, 0) > 0)
    fail<FormatError>("expected an end and a step other than zero for each of {} starts", count);
  for (int64_t i = 0; i < count; ++i) {
    const Size extent = x->size(axes[i]);
    const int64_t step = std::clamp<int64_t>(steps[i], -INT32_MAX, INT32_MAX);
    const Size last = step > 0 ? extent : extent - 1;
    const Size start = bound(call, "starts", 1, i, extent, 0, last);
    const Size end = bound(call, "ends", 2, i, extent, step > 0 ? 0 : -1, last);
    const Size span = min(max(0, step > 0 ? end - start : start - end), extent);
    x = call.builder.slice(x, axes[i], start, ceil_div(span, std::abs(step)), step);
  }
  return x;
}

Values split(Call& call) {
  const Value x = call.tensor(0);
  const int axis = call.axis("axis", x->rank(), 0);
  const Size& extent = x->size(axis);
  const int64_t count = call.output_count();
  Shape lengths = call.has(1) ? call.sizes(1) : sizes_from(call.integers("split"));
  if (call.integer("num_outputs", count) != count || count == 0 ||
      (!lengths.empty() && std::ssize(lengths) != count))
    fail<FormatError>("expected a part for each of its {} outputs", count);
  if (lengths.empty()) {
    lengths.assign(count, ceil_div(extent, count));
    if (call.has("num_outputs")) lengths.back() = extent - lengths[0] * (count - 1);
  }
  return frontend::split(call.builder, x, axis, lengths);
}

/// Cuts off what the negative amounts say.
Value crop(GraphBuilder& builder, Value x, int axis, const Size& before, const Size& after) {
  const Size length = x->size(axis) + min(before, 0) + min(after, 0);
  builder.require(
      {length, Requirement::Test::NonNegative, "negative padding to leave something of its axis"});
  return builder.slice(x, axis, max(-before, 0), length);
}

Value pad_with(GraphBuilder& builder, Value x, int axis, const Size& before, const Size& after,
               Value filler) {
  Values parts;
  for (const Size* amount : {&before, static_cast<const Size*>(nullptr), &after}) {
    Shape shape = x->shape();
    if (amount != nullptr) shape[axis] = max(*amount, 0);
    if (amount == nullptr || shape[axis] != 0)
      parts.push_back(amount == nullptr ? x : builder.broadcast(filler, shape));
  }
  return crop(builder, builder.concat(parts, axis), axis, before, after);
}

/// NumPy's reflection, which may go round more than once.
Value reflect(GraphBuilder& builder, Value x, int axis, const Size& before, const Size& after) {
  const Size extent = x->size(axis);
  if (provably_le(max(before, after) + 1, extent))
    return frontend::pad_with_border(builder, x, axis, before, after, Border::Reflect);
  const Term position{builder, frontend::progression(builder, extent + before + after, -before)};
  const Term last = position.with(builder.size_value(extent - 1));
  return frontend::take(builder, x, axis,
                        last - (position.map(MapOp::Abs).map(MapOp::Rem, last * 2.0) - last).map(MapOp::Abs));
}

Value pad(Call& call) {
  GraphBuilder& builder = call.builder;
  Value x = call.tensor(0);
  const Shape amounts = call.has(1) ? call.sizes(1, any_sign)
                                    : sizes_from(call.integers(call.opset() < 2 ? "paddings" : "pads"));
  const std::vector<int> axes =
      axes_or_first(call, 3, x->rank(), call.has(3) ? amounts.size() / 2 : x->rank());
  if (amounts.size() != 2 * axes.size())
    fail<FormatError>("expected {} pads, found {}", 2 * axes.size(), amounts.size());
  const std::string mode = call.text("mode", "constant");
  const Value filler =
      call.has(2) ? builder.reshape(call.tensor(2), {}) : builder.constant(call.real("value", 0), x->dtype());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size& before = amounts[i];
    const Size& after = amounts[axes.size() + i];
    if (before == 0 && after == 0) continue;
    if (mode == "constant") {
      x = pad_with(builder, x, axes[i], before, after, filler);
      continue;
    }
    x = crop(builder, x, axes[i], before, after);
    if (mode == "reflect") {
      x = reflect(builder, x, axes[i], max(before, 0), max(after, 0));
    } else if (mode == "edge") {
      x = frontend::pad_with_border(builder, x, axes[i], max(before, 0), max(after, 0), Border::Replicate);
    } else if (mode == "wrap") {
      const Size extent = x->size(axes[i]);
      const Term position{
          builder, frontend::progression(builder, extent + max(before, 0) + max(after, 0), -max(before, 0))};
      x = frontend::take(builder, x, axes[i],
                         floor_remainder(position, position.with(builder.size_value(extent))));
    } else {
      fail<FormatError>("expected the mode constant, reflect, edge or wrap, found {}", mode);
    }
  }
  return x;
}

Value center_crop_pad(Call& call) {
  Value x = call.tensor(0);
  const Shape sizes = call.sizes(1);
  const std::vector<int> axes = axes_or_first(call, -1, x->rank(), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size growth = sizes[i] - x->size(axes[i]);
    const Size before = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    x = pad_with(call.builder, x, axes[i], before, growth - before,
                 call.builder.constant(int64_t{0}, x->dtype()));
    Shape shape = x->shape();
    shape[axes[i]] = sizes[i];
    x = call.builder.reshape(x, shape);
  }
  return x;
}

Value trilu(Call& call) {
  const Term x = call.tensor(0);
  if (x->rank() < 2) fail<FormatError>("expected rank 2 or more, found {}", x->rank());
  GraphBuilder& builder = call.builder;
  const Term diagonal = x.with(call.has(1) ? builder.reshape(call.tensor(1), {}) : builder.size_value(0));
  const Term column = x.with(frontend::progression(builder, x->size(-1)));
  const Term edge =
      x.with(frontend::unsqueeze(builder, frontend::progression(builder, x->size(-2)), 1)) + diagonal;
  return where(call.flag("upper", true) ? edge <= column : column <= edge, x, x.like(0));
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"CenterCropPad", center_crop_pad},
    {"Pad", pad},
    {"Slice", slice},
    {"Split", split},
    {"Trilu", trilu},
    {"com.microsoft.Trilu", trilu},
});

}  // namespace

std::span<const Lowering> slice_lowerings() { return lowerings; }

}  // namespace roost::onnx
