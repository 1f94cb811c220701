// Operators that give a shape, or rearrange a whole tensor.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using Test = Requirement::Test;

Value vector_of(GraphBuilder& builder, std::span<const Size> sizes) {
  Values parts;
  for (const Size& size : sizes) parts.push_back(builder.reshape(builder.size_value(size), {1}));
  return parts.empty() ? builder.full({0}, int64_t{0}, DType::Int64) : builder.concat(parts, 0);
}

Value shape(Call& call) {
  const Value x = call.parameter(0);
  const auto [start, length] =
      frontend::slice_bounds(x->rank(), call.integer("start", 0), call.integer("end", x->rank()), 1);
  return vector_of(call.builder, std::span(x->shape()).subspan(start.constant(), length.constant()));
}

bool is_all_unknown(Call& call, Value sizes) {
  const auto is_unknown = [](const Element& element) { return std::holds_alternative<Unknown>(element); };
  return Evaluator::is_small(sizes) && sizes->rank() == 1 && sizes->size(0) != 0 &&
         std::ranges::all_of(call.scope.workspace.evaluator(false).elements(sizes), is_unknown);
}

/// For a shape that only a call tells: kernels settle each 0 and -1, so that what is measured is plain sizes.
Shape measure_reshaped(Value x, const Term& asked, bool allows_zero) {
  GraphBuilder& builder = asked.builder();
  Shape copied = x->shape();
  copied.resize(asked->size(0).constant(), 0);
  const Term sizes = allows_zero ? asked : where(asked == 0.0, asked.with(vector_of(builder, copied)), asked);
  const Term others = sizes.with(builder.reduce(ReduceOp::Product, sizes.map(MapOp::Abs), {0}));
  const Term inferred = sizes.with(builder.size_value(element_count(x->shape()))) / others;
  return builder.measure(where(sizes == -1.0, inferred, sizes), {0, 1, GraphBuilder::largest_size});
}

Value reshape(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  const bool allows_zero = call.flag("allowzero");
  if (call.has(1) && is_all_unknown(call, call.parameter(1)))
    return builder.reshape(x, measure_reshaped(x, call.parameter(1).to(DType::Int64), allows_zero));

  const std::vector<int64_t> attribute = call.integers("shape");
  Shape sizes = call.has("shape")
                    ? Shape(attribute.begin(), attribute.end())
                    : call.scope.workspace.sizes(call.parameter(1), {0, 1, GraphBuilder::largest_size});
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    Size& size = sizes[axis];
    if (size == -1 && std::count(sizes.begin(), sizes.end(), size) == 1) continue;
    if (size == 0 && !allows_zero && axis >= x->rank())
      fail<FormatError>("the shape {} copies an axis that {} lacks", to_string(sizes), to_string(x->shape()));
    if (size == 0 && !allows_zero) size = x->size(axis);
    // A size that turned out to be zero would mean "as the operand", which is the same only if that is zero.
    const Size least = allows_zero || axis >= x->rank() || size == x->size(axis) ? 0 : min(x->size(axis), 1);
    builder.require(
        {size - least, Test::NonNegative, fmt::format("a valid shape, found {}", to_string(sizes))});
  }
  if (std::count(sizes.begin(), sizes.end(), Size(-1)) > 0 && element_count(sizes) == 0)
    fail<FormatError>("the shape {} leaves its -1 open", to_string(sizes));
  return frontend::reshape_inferring(builder, x, sizes);
}

Value flatten(Call& call) {
  const Value x = call.tensor(0);
  const int64_t axis = call.integer("axis", 1);
  const std::span<const Size> sizes = x->shape();
  const int cut = axis == x->rank() ? x->rank() : normalize_axis(axis, x->rank());
  return call.builder.reshape(x, {element_count(sizes.first(cut)), element_count(sizes.subspan(cut))});
}

Value squeeze(Call& call) {
  const Value x = call.tensor(0);
  std::vector<int> axes = call.axes("axes", 1, x->rank());
  for (const int axis : axes)
    call.builder.require(
        {x->size(axis) - 1, Test::Zero, fmt::format("axis {} of {} to be 1", axis, to_string(x->shape()))});
  const bool takes_all = axes.empty();
  for (int axis = 0; takes_all && axis < x->rank(); ++axis) {
    const Size& size = x->size(axis);
    if (size.lower_bound() <= 1 && call.fixed(size) == 1) axes.push_back(axis);
  }
  return frontend::drop_axes(call.builder, x, axes);
}

Value unsqueeze(Call& call) {
  Value x = call.tensor(0);
  const auto count = static_cast<int>((call.has(1) ? call.integers(1) : call.integers("axes")).size());
  std::vector<int> axes = call.axes("axes", 1, x->rank() + count);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) fail<FormatError>("expected each axis once");
  Shape sizes = x->shape();
  for (const int axis : axes) sizes.insert(sizes.begin() + axis, 1);
  return call.builder.reshape(x, sizes);
}

Value transpose(Call& call) {
  const Value x = call.tensor(0);
  std::vector<int> order(x->rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return call.builder.transpose(x, call.has("perm") ? call.axes("perm", -1, x->rank()) : order);
}

Value expand(Call& call) {
  const Value x = call.tensor(0);
  Shape sizes = call.sizes(1);
  for (int back = 1; back <= std::min<int>(x->rank(), static_cast<int>(sizes.size())); ++back) {
    Size& asked = sizes[sizes.size() - back];
    const Size& held = x->size(-back);
    if (asked.is_constant() || !held.is_constant() || held == 1) continue;
    call.builder.require(
        {(asked - 1) * (asked - held), Test::Zero,
         fmt::format("the shape {} to expand to {}", to_string(x->shape()), to_string(sizes))});
    asked = held;
  }
  return call.builder.broadcast(x, call.builder.broadcast_shape(x->shape(), sizes));
}

Value tile(Call& call) {
  const Value x = call.tensor(0);
  const Shape counts = call.sizes(1);
  if (std::ssize(counts) != x->rank())
    fail<FormatError>("expected {} counts, found {}", x->rank(), counts.size());
  return frontend::tile(call.builder, x, counts);
}

Value concat(Call& call) {
  Values parts = call.tensors();
  // Exporters start a list from an empty vector, whatever the others' rank.
  if (parts.size() > 1 && parts[0]->shape() == Shape{0} && parts[1]->rank() > 1) parts.erase(parts.begin());
  return call.builder.concat(
      parts, call.axis("axis", parts.at(0)->rank(), call.opset() < 4 ? std::optional(1) : std::nullopt));
}

/// Checks that the operand is [N, C, H, W].
std::pair<Value, int64_t> image_and_block(Call& call) {
  const Value x = call.tensor(0);
  const int64_t block = call.integer("blocksize");
  if (x->rank() != 4 || block < 1 || block > INT16_MAX)
    fail<FormatError>("expected rank 4 and a positive blocksize, found {} and {}", x->rank(), block);
  return {x, block};
}

bool is_depth_first(Call& call) {
  const std::string mode = call.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") fail<FormatError>("expected the mode DCR or CRD, found {}", mode);
  return mode == "DCR";
}

Value depth_to_space(Call& call) {
  GraphBuilder& builder = call.builder;
  const auto [x, block] = image_and_block(call);
  const Shape& s = x->shape();
  const Size depth = floor_div(s[1], block * block);
  const Value moved =
      is_depth_first(call)
          ? builder.transpose(builder.reshape(x, {s[0], block, block, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : builder.transpose(builder.reshape(x, {s[0], depth, block, block, s[2], s[3]}),
                              {0, 1, 4, 2, 5, 3});
  return builder.reshape(moved, {s[0], depth, s[2] * block, s[3] * block});
}

Value space_to_depth(Call& call) {
  GraphBuilder& builder = call.builder;
  const auto [x, block] = image_and_block(call);
  const Shape& s = x->shape();
  const Size height = floor_div(s[2], block);
  const Size width = floor_div(s[3], block);
  const Value moved =
      builder.transpose(builder.reshape(x, {s[0], s[1], height, block, width, block}),
                        is_depth_first(call) ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4});
  return builder.reshape(moved, {s[0], s[1] * block * block, height, width});
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"Concat", concat},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Identity", +[](Call& call) { return Items{call.item(0)}; }},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size", +[](Call& call) { return call.builder.size_value(element_count(call.parameter(0)->shape())); }},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

std::span<const Lowering> shape_lowerings() { return lowerings; }

}  // namespace roost::onnx
