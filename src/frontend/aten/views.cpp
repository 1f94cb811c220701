#include <algorithm>
#include <numeric>

#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/ordering.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Value same(Call& call) { return call.self(); }

Value convert(Call& call) {
  call.ignore({"copy", "other"});
  return call.builder.cast(call.self(), call.result_dtype());
}

Value copy(Call& call) {
  return call.builder.broadcast(call.stored("src", call.self()->dtype()), call.self()->shape());
}

Value view(Call& call) {
  return reshape_inferring(call.builder, call.self(), call.sizes(call.has("shape") ? "shape" : "size"));
}

Value view_as(Call& call) { return call.builder.reshape(call.self(), call.tensor("other")->shape()); }

Value flatten(Call& call) {
  const Value x = call.self();
  const int first = call.axis("start_dim", x->rank(), 0);
  return merge_axes(call.builder, x, first, std::min(call.axis("end_dim", x->rank(), -1) + 1, x->rank()));
}

Value unflatten(Call& call) {
  return split_axis(call.builder, call.self(), call.axis("dim", call.self()->rank()), call.sizes("sizes"));
}

Value add_axis(Call& call) { return unsqueeze(call.builder, call.self(), call.integer("dim")); }

Value squeeze(Call& call) {
  const Value x = call.self();
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (call.has("dim")) axes = call.axes("dim", x->rank());
  std::erase_if(axes, [&](int axis) {
    if (x->size(axis) == 1) return false;
    Truth keeps_rank = unequal(x->size(axis), 1);
    keeps_rank.text += ", since squeeze would remove that axis";
    call.require(keeps_rank);
    return true;
  });
  return drop_axes(call.builder, x, axes);
}

Value permute(Call& call) {
  return call.builder.transpose(call.self(), call.axes("dims", call.self()->rank()));
}

Value transpose(Call& call) {
  const Value x = call.self();
  const int first = call.axis("dim0", x->rank());
  const int second = call.axis("dim1", x->rank());
  return first == second ? x : call.builder.swap_axes(x, first, second);
}

Value transpose_matrices(Call& call) { return call.builder.swap_axes(call.self(), -2, -1); }

Value reverse_axes(Call& call) {
  std::vector<int> order(call.self()->rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return call.builder.transpose(call.self(), order);
}

Value movedim(Call& call) {
  const Value x = call.self();
  const std::vector<int> from = call.axes("source", x->rank());
  const std::vector<int> to = call.axes("destination", x->rank());
  std::vector<int> order(x->rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to.at(i)] = from[i];
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return call.builder.transpose(x, order);
}

Value expand(Call& call) {
  call.ignore({"implicit"});
  Shape shape = call.sizes("size");
  for (int from_end = 1; from_end <= std::min<int>(call.self()->rank(), shape.size()); ++from_end) {
    Size& size = shape[shape.size() - from_end];
    if (size == -1) size = call.self()->size(-from_end);
  }
  return call.builder.broadcast(call.self(), shape);
}

Value expand_as(Call& call) { return call.builder.broadcast(call.self(), call.tensor("other")->shape()); }

Item broadcast_tensors(Call& call) {
  std::vector<Value> tensors = call.tensors("tensors");
  Shape shape;
  for (const Value x : tensors) shape = call.builder.broadcast_shape(shape, x->shape());
  for (Value& x : tensors) x = call.builder.broadcast(x, shape);
  return list_of(tensors);
}

Value repeat(Call& call) {
  Shape counts = call.sizes(call.has("dims") ? "dims" : "repeats");
  Value x = call.self();
  while (x->rank() < std::ssize(counts)) x = unsqueeze(call.builder, x, 0);
  counts.insert(counts.begin(), x->rank() - counts.size(), 1);
  return tile(call.builder, x, counts);
}

/// Each position of `counts`, as many times as it says.
Value repeated_positions(Call& call, Value counts) {
  GraphBuilder& builder = call.builder;
  const Term wide = Term(builder, counts).to(DType::Int64);
  // A negative count makes the total negative, which the measurement refuses.
  const Term least = wide.with(builder.reduce(ReduceOp::Min, wide, {0}));
  const Value total = where(least < 0.0, least, wide.with(builder.reduce(ReduceOp::Sum, wide, {0})));
  const Size length = call.has("output_size")
                          ? call.size("output_size")
                          : builder.measure(total, {0, 64, GraphBuilder::largest_size})[0];
  return search_sorted(builder, builder.scan(ReduceOp::Sum, wide, 0), progression(builder, length), true);
}

Value repeat_interleave(Call& call) {
  if (!call.has("self"))
    return call.builder.cast(repeated_positions(call, call.tensor("repeats")), call.result_dtype());
  call.ignore({"output_size"});
  const Value x =
      call.has("dim") ? call.self() : merge_axes(call.builder, call.self(), 0, call.self()->rank());
  const int axis = call.axis("dim", x->rank(), 0);
  if (const auto* counts = call.item("repeats").as<Value>())
    return take(call.builder, x, axis,
                repeated_positions(call, call.builder.broadcast(*counts, {x->size(axis)})));
  Shape stretched = x->shape();
  stretched.insert(stretched.begin() + axis + 1, call.size("repeats"));
  return merge_axes(call.builder, call.builder.broadcast(unsqueeze(call.builder, x, axis + 1), stretched),
                    axis, axis + 2);
}

constexpr Lowering table[] = {
    {"aten._to_copy", convert},
    {"aten._unsafe_view", view},
    {"aten.alias", same},
    {"aten.broadcast_tensors", broadcast_tensors},
    {"aten.broadcast_to", expand},
    {"aten.clone", same},
    {"aten.contiguous", same},
    {"aten.copy", copy},
    {"aten.detach", same},
    {"aten.expand", expand},
    {"aten.expand_as", expand_as},
    {"aten.flatten", flatten},
    {"aten.lift_fresh", same},
    {"aten.mT", transpose_matrices},
    {"aten.movedim", movedim},
    {"aten.numpy_T", reverse_axes},
    {"aten.permute", permute},
    {"aten.repeat", repeat},
    {"aten.repeat_interleave", repeat_interleave},
    {"aten.reshape", view},
    {"aten.reshape_as", view_as},
    {"aten.resolve_conj", same},
    {"aten.resolve_neg", same},
    {"aten.squeeze", squeeze},
    {"aten.t", reverse_axes},
    {"aten.tile", repeat},
    {"aten.to", convert},
    {"aten.transpose", transpose},
    {"aten.type_as", convert},
    {"aten.unflatten", unflatten},
    {"aten.unsqueeze", add_axis},
    {"aten.view", view},
    {"aten.view_as", view_as},
};

}  // namespace

std::span<const Lowering> view_lowerings() { return table; }

}  // namespace roost::aten
