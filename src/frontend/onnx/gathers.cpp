#include <algorithm>
#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

Value positions(Call& call, Value indices, const Size& extent) {
  if (!is_integer(indices->dtype()))
    fail<FormatError>("expected integer indices, found {}", to_string(indices->dtype()));
  return frontend::from_front(call.builder, indices, extent);
}

Value gather(Call& call) {
  const Value x = call.tensor(0);
  const int axis = call.axis("axis", x->rank(), 0);
  const Value indices = call.tensor(1);
  const Size& extent = x->size(axis);
  const auto* constant = indices->as<op::Constant>();
  if (constant == nullptr || !is_integer(indices->dtype()))
    return frontend::take(call.builder, x, axis, positions(call, indices, extent));
  const Size position = frontend::from_front(
      std::clamp<int64_t>(scalar_as<int64_t>(constant->value), INT64_MIN / 2, INT64_MAX / 2), extent);
  call.builder.require({min(position, extent - 1 - position), Requirement::Test::NonNegative,
                        fmt::format("index {} to lie within a size of {}",
                                    scalar_as<int64_t>(constant->value), to_string(extent))});
  return frontend::drop_axes(call.builder, call.builder.slice(x, axis, position, 1), {axis});
}

Value gather_elements(Call& call) {
  const Value x = call.tensor(0);
  const int axis = call.axis("axis", x->rank(), 0);
  if (call.tensor(1)->rank() != x->rank())
    fail<FormatError>("expected indices of rank {}, found {}", x->rank(), call.tensor(1)->rank());
  return frontend::take_along(call.builder, x, axis, positions(call, call.tensor(1), x->size(axis)));
}

Value gather_nd(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  const Value indices = call.tensor(1);
  const int64_t batch = call.integer("batch_dims", 0);
  const int last = indices->rank() - 1;
  const int64_t depth = last < 0 ? 0 : call.fixed(indices->size(last));
  if (batch < 0 || batch > last || depth < 1 || batch + depth > x->rank())
    fail<FormatError>("indices of shape {} do not fit {} with {} batch axes", to_string(indices->shape()),
                      to_string(x->shape()), batch);
  const Shape outer(indices->shape().begin(), indices->shape().end() - 1);
  Values picks;
  for (int axis = 0; axis < batch + depth; ++axis) {
    picks.push_back(
        axis < batch ? builder.iota(outer, axis)
                     : positions(call, builder.reshape(builder.slice(indices, last, axis - batch, 1), outer),
                                 x->size(axis)));
  }
  return builder.gather(x, picks);
}

Value one_hot(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term indices = call.tensor(0).to(DType::Int64);
  const Size depth = call.size(1);
  const Value values = builder.reshape(call.tensor(2), {2});
  const int axis = call.axis("axis", indices->rank() + 1, -1);
  const Term hot =
      indices.with(frontend::unsqueeze(builder, frontend::from_front(builder, indices, depth), axis));
  Shape along(hot->rank(), 1);
  along[axis] = depth;
  const auto value = [&](int64_t position) {
    return hot.with(builder.reshape(builder.slice(values, 0, position, 1), {}));
  };
  return where(hot == hot.with(builder.iota(along, axis)), value(1), value(0));
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"OneHot", one_hot},
});

}  // namespace

std::span<const Lowering> gather_lowerings() { return lowerings; }

}  // namespace roost::onnx
