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

/// Pads by picking positions. The amounts are Int64 of rank 0, and `length` is the padded size.
Value pad_by_position(const Term& x, int axis, const Term& before, const Term& after, const Size& length,
                      std::string_view mode, Value filler) {
  GraphBuilder& builder = x.builder();
  // From `first` to `last` is what negative amounts leave.
  const Term first = (-before).map(MapOp::Max, 0.0);
  const Term last = x.with(builder.size_value(x->size(axis) - 1)) + after.map(MapOp::Min, 0.0);
  const Term position = x.with(frontend::progression(builder, length)) - before;
  const Term span = last - first;
  Term picked = position.map(MapOp::Min, last).map(MapOp::Max, first);
  if (mode == "wrap") picked = first + floor_remainder(position - first, span + 1.0);
  // As in NumPy, a reflection may go round more than once.
  if (mode == "reflect")
    picked = last - ((position - first).map(MapOp::Abs).map(MapOp::Rem, span * 2.0) - span).map(MapOp::Abs);
  if (mode != "constant") return frontend::take(builder, x, axis, picked);

  const Term is_inside = (first <= position) & (position <= last);
  const Value filled = builder.pad(x, axis, 0, 1, int64_t{0});
  Shape along(x->rank(), 1);
  along[axis] = length;
  return where(x.with(builder.reshape(is_inside, along)),
               x.with(frontend::take(builder, filled, axis, where(is_inside, position, position.like(0)))),
               x.with(filler));
}

Value pad(Call& call) {
  GraphBuilder& builder = call.builder;
  Term x = call.tensor(0);
  Evaluator& evaluator = call.scope.workspace.evaluator(false);
  const std::vector<int64_t> listed = call.integers(call.opset() < 2 ? "paddings" : "pads");
  const Value amounts = call.has(1)
                            ? call.parameter(1).to(DType::Int64)
                            : builder.literal(Tensor::of(DType::Int64, {std::ssize(listed)},
                                                         std::vector<Scalar>(listed.begin(), listed.end())));
  const int64_t count = call.fixed(element_count(amounts->shape()));
  const std::vector<int> axes = axes_or_first(call, 3, x->rank(), call.has(3) ? count / 2 : x->rank());
  if (amounts->shape() != Shape{2 * std::ssize(axes)})
    fail<FormatError>("expected {} pads, found {}", 2 * axes.size(), to_string(amounts->shape()));
  const std::string mode = call.text("mode", "constant");
  if (mode != "constant" && mode != "reflect" && mode != "edge" && mode != "wrap")
    fail<FormatError>("expected the mode constant, reflect, edge or wrap, found {}", mode);
  const Value filler =
      call.has(2) ? builder.reshape(call.tensor(2), {}) : builder.constant(call.real("value", 0), x->dtype());

  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const std::optional<Size> before = as_size(evaluator.elements(amounts)[i]);
    const std::optional<Size> after = as_size(evaluator.elements(amounts)[count / 2 + i]);
    if (before && after && (mode == "constant" || (*before == 0 && *after == 0))) {
      x = x.with(pad_with(builder, x, axes[i], *before, *after, filler));
      continue;
    }
    const auto amount = [&](const std::optional<Size>& known, int64_t position) {
      return x.with(known ? builder.size_value(*known)
                          : builder.reshape(builder.slice(amounts, 0, position, 1), {}));
    };
    const Term front = amount(before, i);
    const Term back = amount(after, count / 2 + i);
    const Value total = front + back + x.with(builder.size_value(x->size(axes[i])));
    const Size length = call.scope.workspace.sizes(total, {0, 1, GraphBuilder::largest_size})[0];
    builder.require(
        {length, Requirement::Test::NonNegative, "negative padding to leave something of its axis"});
    x = x.with(pad_by_position(x, axes[i], front, back, length, mode, filler));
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
