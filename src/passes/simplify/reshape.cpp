#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// Neighbouring axes of a reshape's operand that hold the same elements as neighbouring axes of its result.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};
using AxisGroups = std::vector<AxisGroup>;

std::vector<int> long_axes(const Shape& shape) {
  std::vector<int> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(static_cast<int>(axis));
  }
  return axes;
}

/// The smallest groups, in order. Axes of size 1 belong to none.
std::optional<AxisGroups> group_axes(const Shape& from, const Shape& to) {
  const Size count = element_count(from);
  if (count == 0 || count != element_count(to)) return std::nullopt;
  const std::vector<int> to_axes = long_axes(to);
  AxisGroups groups;
  AxisGroup open;
  Size open_count = 1;
  auto next = to_axes.begin();
  for (const int axis : long_axes(from)) {
    open.from.push_back(axis);
    open_count = open_count * from[axis];
    Size covered = 1;
    auto end = next;
    while (end != to_axes.end() && covered != open_count) covered = covered * to[*end++];
    if (covered != open_count) continue;
    open.to.assign(next, end);
    groups.push_back(std::exchange(open, {}));
    open_count = 1;
    next = end;
  }
  if (!open.from.empty() || next != to_axes.end()) return std::nullopt;
  return groups;
}

Value reshape_iota(Simplifier& make, const op::Iota& iota, const Shape& shape, const AxisGroups& groups) {
  op::Iota result{shape, iota.start, std::vector<Size>(shape.size())};
  for (const AxisGroup& group : groups) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      const int inner = group.from[i];
      if (iota.steps[group.from[i - 1]] != iota.steps[inner] * iota.shape[inner]) return nullptr;
    }
    Size step = iota.steps[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      result.steps[*axis] = step;
      step = step * shape[*axis];
    }
  }
  return make.add(result);
}

Value reshape_before_broadcast(Simplifier& make, Value x, const Shape& shape, const AxisGroups& groups) {
  Shape small = shape;
  for (const AxisGroup& group : groups) {
    const auto stretched = std::ranges::count_if(group.from, [&](int axis) { return is_stretched(x, axis); });
    if (stretched == 0) continue;
    if (stretched != std::ssize(group.from)) return nullptr;
    for (const int axis : group.to) small[axis] = 1;
  }
  return make.broadcast(make.reshape(x->inputs[0], small), shape);
}

Value reshape_before_transpose(Simplifier& make, Value x, const Shape& shape, AxisGroups groups) {
  const std::vector<int>& order = x->as<op::Transpose>()->order;
  std::ranges::sort(groups, {}, [&](const AxisGroup& group) { return order[group.from[0]]; });
  std::vector<int> source_axes;
  std::vector<int> result_axes;
  for (const AxisGroup& group : groups) {
    for (const int axis : group.from) source_axes.push_back(order[axis]);
    result_axes.insert(result_axes.end(), group.to.begin(), group.to.end());
  }
  if (!std::ranges::is_sorted(source_axes)) return nullptr;

  const std::vector<int> places = long_axes(shape);
  Shape inner_shape = shape;
  std::vector<int> outer_order(shape.size());
  std::iota(outer_order.begin(), outer_order.end(), 0);
  for (size_t i = 0; i < places.size(); ++i) {
    inner_shape[places[i]] = shape[result_axes[i]];
    outer_order[result_axes[i]] = places[i];
  }
  return make.transpose(make.reshape(x->inputs[0], inner_shape), outer_order);
}

}  // namespace

Value simplify_reshape(Simplifier& make, Value x, const Shape& shape) {
  if (x->shape() == shape) return x;
  if (unbroadcast(x)->rank() == 0) return make.broadcast(unbroadcast(x), shape);
  if (x->is<op::Reshape>()) return make.reshape(x->inputs[0], shape);
  if (is_widening(*x)) return make.cast(make.reshape(x->inputs[0], shape), x->dtype());
  if (!x->is<op::Iota>() && !x->is<op::Broadcast>() && !x->is<op::Transpose>()) return nullptr;

  const auto groups = group_axes(x->shape(), shape);
  if (!groups) return nullptr;
  if (x->is<op::Broadcast>()) return reshape_before_broadcast(make, x, shape, *groups);
  if (x->is<op::Transpose>()) return reshape_before_transpose(make, x, shape, *groups);
  const auto iota = as_iota(x);
  return iota ? reshape_iota(make, *iota, shape, *groups) : nullptr;
}

}  // namespace roost
