#include <limits>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

SliceBounds bounds_of(Call& call, const Size& extent) {
  return slice_bounds(extent, call.size("start", 0), call.size("end", std::numeric_limits<int64_t>::max()),
                      call.integer("step", 1));
}

/// The start of `length` positions that must lie inside an axis.
Size checked_start(Call& call, std::string_view name, const Size& length, const Size& extent) {
  const Size start = from_front(call.size(name), extent);
  call.require(at_most(0, start));
  call.require(at_most(start + length, extent));
  return start;
}

Value join(GraphBuilder& builder, std::vector<Value> parts, int axis) {
  const Value first = parts.at(0);
  std::erase_if(parts, [&](Value part) { return part->size(axis) == 0; });
  return parts.empty() ? first : builder.concat(parts, axis);
}

Value overwrite(GraphBuilder& builder, Value x, int axis, const Size& start, Value part) {
  const Size end = start + part->size(axis);
  return join(builder,
              {builder.slice(x, axis, 0, start), part, builder.slice(x, axis, end, x->size(axis) - end)},
              axis);
}

Value slice(Call& call) {
  const int axis = call.axis("dim", call.self()->rank(), 0);
  const auto [start, length] = bounds_of(call, call.self()->size(axis));
  return call.builder.slice(call.self(), axis, start, length, call.integer("step", 1));
}

Value narrow(Call& call) {
  const int axis = call.axis("dim", call.self()->rank());
  const Size length = call.size("length");
  return call.builder.slice(call.self(), axis, checked_start(call, "start", length, call.self()->size(axis)),
                            length);
}

Value select(Call& call) {
  const Value x = call.self();
  const int axis = call.axis("dim", x->rank());
  if (const auto* computed = call.item("index").as<Number>()) {
    return take(call.builder, x, axis, from_front(call.builder, computed->value, x->size(axis)));
  }
  return drop_axes(call.builder,
                   call.builder.slice(x, axis, checked_start(call, "index", 1, x->size(axis)), 1), {axis});
}

Value slice_scatter(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x(builder, call.self());
  const int axis = call.axis("dim", x->rank(), 0);
  const auto [start, length] = bounds_of(call, x->size(axis));
  Shape shape = x->shape();
  shape[axis] = length;
  const Value part = builder.broadcast(call.operand("src", x->dtype()), shape);
  const int64_t step = call.integer("step", 1);
  if (step == 1) return overwrite(builder, x, axis, start, part);

  // Puts step - 1 fillers after each element, then lines the result up with x.
  const auto spread = [&](Value dense) {
    const Value spaced = builder.pad(unsqueeze(builder, dense, axis + 1), axis + 1, 0, step - 1, int64_t{0});
    const Value placed =
        builder.pad(merge_axes(builder, spaced, axis, axis + 2), axis, start, x->size(axis), int64_t{0});
    return x.with(builder.slice(placed, axis, 0, x->size(axis)));
  };
  return where(spread(builder.full(shape, true, DType::Bool)), spread(part), x);
}

Value select_scatter(Call& call) {
  const Value x = call.self();
  const int axis = call.axis("dim", x->rank());
  return overwrite(call.builder, x, axis, checked_start(call, "index", 1, x->size(axis)),
                   unsqueeze(call.builder, call.operand("src", x->dtype()), axis));
}

std::vector<Value> cut(Call& call, int axis, const Shape& lengths) {
  std::vector<Value> parts;
  Size start = 0;
  for (const Size& length : lengths) {
    call.require(at_most(0, length));
    parts.push_back(call.builder.slice(call.self(), axis, start, length));
    start = start + length;
  }
  call.require(equal(start, call.self()->size(axis)));
  return parts;
}

/// As many parts as export recorded, all of `length` but the last.
std::vector<Value> cut_evenly(Call& call, int axis, const Size& length) {
  if (call.result_count() == 0) return {};
  Shape lengths(call.result_count() - 1, length);
  lengths.push_back(call.self()->size(axis) - length * std::ssize(lengths));
  call.require(at_most(lengths.back(), length));
  if (lengths.size() > 1) call.require(at_most(min(length, 1), lengths.back()));
  return cut(call, axis, lengths);
}

Item split(Call& call) {
  const int axis = call.axis("dim", call.self()->rank(), 0);
  const std::string_view name = call.has("split_sizes") ? "split_sizes" : "split_size";
  return list_of(call.item(name).as<Size>() ? cut_evenly(call, axis, call.size(name))
                                            : cut(call, axis, call.sizes(name)));
}

Item chunk(Call& call) {
  const int axis = call.axis("dim", call.self()->rank(), 0);
  return list_of(cut_evenly(call, axis, ceil_div(call.self()->size(axis), call.size("chunks"))));
}

Item unbind(Call& call) {
  const int axis = call.axis("dim", call.self()->rank(), 0);
  std::vector<Value> parts = cut_evenly(call, axis, 1);
  for (Value& part : parts) part = drop_axes(call.builder, part, {axis});
  return list_of(parts);
}

std::vector<Value> promoted_tensors(Call& call) {
  std::vector<Value> parts = call.tensors("tensors");
  for (Value& part : parts) part = call.builder.cast(part, call.result_dtype());
  return parts;
}

Value cat(Call& call) {
  std::vector<Value> parts = promoted_tensors(call);
  const Value first = parts.at(0);
  // PyTorch passes over an empty vector, whatever the rank of the others.
  std::erase_if(parts, [](Value part) { return part->shape() == Shape{0}; });
  call.ignore({"dim"});
  return parts.empty() ? first : join(call.builder, parts, call.axis("dim", parts[0]->rank(), 0));
}

Value stack(Call& call) {
  std::vector<Value> parts = promoted_tensors(call);
  const int axis = call.axis("dim", parts.at(0)->rank() + 1, 0);
  for (Value& part : parts) part = unsqueeze(call.builder, part, axis);
  return join(call.builder, parts, axis);
}

Value flip_axes(Call& call) {
  Value x = call.self();
  for (const int axis : call.axes("dims", x->rank())) x = flip(call.builder, x, axis);
  return x;
}

Value roll(Call& call) {
  GraphBuilder& builder = call.builder;
  const Shape shifts = call.sizes("shifts");
  std::vector<int> axes = call.axes("dims", call.self()->rank());
  Value x = axes.empty() ? merge_axes(builder, call.self(), 0, call.self()->rank()) : call.self();
  axes.resize(shifts.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size moved = mod(shifts[i], x->size(axes[i]));
    const Size kept = x->size(axes[i]) - moved;
    x = join(builder, {builder.slice(x, axes[i], kept, moved), builder.slice(x, axes[i], 0, kept)}, axes[i]);
  }
  return builder.reshape(x, call.self()->shape());
}

Value pad(Call& call) {
  const Shape amounts = call.sizes("pad");
  const std::string mode = call.text("mode", "constant");
  const Border border = mode == "reflect"     ? Border::Reflect
                        : mode == "replicate" ? Border::Replicate
                                              : Border::Wrap;
  Value x = call.self();
  const std::optional<Scalar> filler = call.has("value") ? call.item("value").scalar() : int64_t{0};
  if (!filler) fail<UnsupportedError>("'value' must be the same in every call");
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    const int axis = x->rank() - 1 - static_cast<int>(pair);
    const Size& before = amounts[2 * pair];
    const Size& after = amounts[2 * pair + 1];
    if (before == 0 && after == 0) continue;
    if (mode != "constant") {
      x = pad_with_border(call.builder, x, axis, before, after, border);
      continue;
    }
    const Size length = x->size(axis) + before + after;
    x = call.builder.pad(x, axis, max(before, 0), max(after, 0), convert(*filler, x->dtype()));
    x = call.builder.slice(x, axis, max(-before, 0), length);
  }
  return x;
}

template <bool upper>
Value keep_triangle(Call& call) {
  return triangle(call.builder, call.self(), call.size("diagonal", 0), upper);
}

Value diff(Call& call) {
  const int axis = call.axis("dim", call.self()->rank(), -1);
  const int64_t order = call.integer("n", 1);
  call.ignore({"prepend", "append"});
  if (order == 0) return call.self();
  std::vector<Value> parts;
  for (const std::string_view name : {"prepend", "self", "append"}) {
    if (call.has(name)) parts.push_back(call.operand(name, call.result_dtype()));
  }
  Value x = join(call.builder, parts, axis);
  for (int64_t round = 0; round < order; ++round) {
    const Size length = max(x->size(axis) - 1, 0);
    x = call.builder.map(x->dtype() == DType::Bool ? MapOp::Xor : MapOp::Sub,
                         {call.builder.slice(x, axis, x->size(axis) - length, length),
                          call.builder.slice(x, axis, 0, length)});
  }
  return x;
}

constexpr Lowering table[] = {
    {"aten.cat", cat},
    {"aten.chunk", chunk},
    {"aten.concat", cat},
    {"aten.concatenate", cat},
    {"aten.constant_pad_nd", pad},
    {"aten.diff", diff},
    {"aten.flip", flip_axes},
    {"aten.narrow", narrow},
    {"aten.pad", pad},
    {"aten.roll", roll},
    {"aten.select", select},
    {"aten.select_scatter", select_scatter},
    {"aten.slice", slice},
    {"aten.slice_scatter", slice_scatter},
    {"aten.split", split},
    {"aten.split_with_sizes", split},
    {"aten.stack", stack},
    {"aten.tril", keep_triangle<false>},
    {"aten.triu", keep_triangle<true>},
    {"aten.unbind", unbind},
};

}  // namespace

std::span<const Lowering> slice_lowerings() { return table; }

}  // namespace roost::aten
