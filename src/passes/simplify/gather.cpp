#include <algorithm>
#include <numeric>

#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// The indices in closed form, if none of them can fault; else nothing.
std::vector<op::Iota> indices_in_range(Value data, std::span<const Value> indices) {
  std::vector<op::Iota> iotas;
  for (const Value index : indices) {
    auto iota = as_iota(index);
    const Size& size = data->size(static_cast<int>(iotas.size()));
    if (!iota || !provably_at_least(*iota, 0) || !provably_at_most(*iota, size - 1)) return {};
    iotas.push_back(std::move(*iota));
  }
  return iotas;
}

/// `front`, followed by those of `items` that belong to the axes that no index picks along.
Shape with_other_axes(Shape front, const Shape& items, size_t index_count) {
  front.insert(front.end(), items.begin() + static_cast<std::ptrdiff_t>(index_count), items.end());
  return front;
}

Value gather_from_iota(Simplifier& make, const op::Iota& data, const std::vector<op::Iota>& indices) {
  const Shape& shape = indices[0].shape;
  op::Iota picked{shape, data.start, std::vector<Size>(shape.size())};
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const auto term = scaled(indices[axis], data.steps[axis]);
    if (!term) return nullptr;
    picked = sum(picked, *term);
  }
  return make.add(op::Iota{with_other_axes(shape, data.shape, indices.size()), picked.start,
                           with_other_axes(picked.steps, data.steps, indices.size())});
}

/// Works where each index is uniform or counts along an axis of its own.
Value gather_as_views(Simplifier& make, Value data, const std::vector<op::Iota>& indices) {
  const Shape& shape = indices[0].shape;
  Shape small(shape.size(), 1);
  std::vector<int> counted_axis(indices.size(), -1);
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    op::Slice slice{axis, indices[axis].start, 1, 1};
    for (int along = 0; along < std::ssize(shape); ++along) {
      const Size& step = indices[axis].steps[along];
      if (step == 0) continue;
      if (!step.is_constant() || counted_axis[axis] >= 0 || small[along] != 1) return nullptr;
      counted_axis[axis] = along;
      slice.length = small[along] = shape[along];
      slice.step = step.constant();
    }
    data = make.add(slice, {data});
  }
  std::vector<int> order(data->rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.begin() + std::ssize(indices),
                   [&](int a, int b) { return counted_axis[a] < counted_axis[b]; });
  const Value picked =
      make.reshape(make.transpose(data, order), with_other_axes(small, data->shape(), indices.size()));
  return make.broadcast(picked, with_other_axes(shape, data->shape(), indices.size()));
}

/// Works where one index counts through several axes in order, as an index into a flattened tensor does.
Value gather_as_run(Simplifier& make, Value data, Value index, const Shape& shape) {
  const Value core = unbroadcast(index);
  if (core->rank() < 2) return nullptr;
  const auto flat = as_iota(make.reshape(core, {element_count(core->shape())}));
  const Value run = flat ? gather_as_views(make, data, {*flat}) : nullptr;
  if (run == nullptr) return nullptr;
  return make.broadcast(make.reshape(run, with_other_axes(core->shape(), data->shape(), 1)), shape);
}

}  // namespace

Value simplify_gather(Simplifier& make, const std::vector<Value>& inputs) {
  const Value data = inputs[0];
  const std::span<const Value> indices = std::span(inputs).subspan(1);
  const Shape shape = with_other_axes(indices[0]->shape(), data->shape(), indices.size());

  if (const std::vector<op::Iota> iotas = indices_in_range(data, indices); !iotas.empty()) {
    if (unbroadcast(data)->rank() == 0) return make.broadcast(unbroadcast(data), shape);
    const auto iota = as_iota(data);
    Value picked = iota ? gather_from_iota(make, *iota, iotas) : gather_as_views(make, data, iotas);
    if (picked == nullptr && indices.size() == 1) picked = gather_as_run(make, data, indices[0], shape);
    if (picked != nullptr) return picked;
  }
  // An index that is broadcast to no elements must not fault.
  if (std::vector<Value> small = shrink_operands(make, indices, true); !small.empty()) {
    const Shape small_shape = small[0]->rank() == 0 ? Shape(indices[0]->rank(), 1) : small[0]->shape();
    small.insert(small.begin(), data);
    const Value picked = make.add(op::Gather{}, small);
    return make.broadcast(make.reshape(picked, with_other_axes(small_shape, data->shape(), indices.size())),
                          shape);
  }
  // A fault leaves NaN, which only a float can hold.
  if (is_widening(*data) && is_float(data->inputs[0]->dtype()) == is_float(data->dtype())) {
    std::vector<Value> narrow = inputs;
    narrow[0] = data->inputs[0];
    return make.cast(make.add(op::Gather{}, narrow), data->dtype());
  }
  return nullptr;
}

}  // namespace roost
