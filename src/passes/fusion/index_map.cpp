#include "passes/fusion/index_map.h"

namespace roost {

Coordinates index_variables(const Shape& extents) {
  Coordinates position;
  for (int axis = 0; axis < std::ssize(extents); ++axis) position.push_back(Size::index(axis, extents[axis]));
  return position;
}

Size flatten(const Coordinates& position, const Shape& shape) {
  Size offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

Coordinates unflatten(Size offset, const Shape& shape) {
  // The offset is in range, so the first axis that is not 1 needs no remainder.
  size_t first = 0;
  while (first < shape.size() && shape[first] == 1) ++first;
  Coordinates position(shape.size(), 0);
  for (size_t axis = shape.size(); axis-- > first;) {
    position[axis] = axis == first ? offset : mod(offset, shape[axis]);
    if (axis != first) offset = floor_div(offset, shape[axis]);
  }
  return position;
}

Coordinates operand_position(const Node& view, const Coordinates& position) {
  const Shape& shape = view.inputs[0]->shape();
  if (view.is<op::Reshape>()) return unflatten(flatten(position, view.shape()), shape);
  Coordinates result(shape.size());
  const auto* transpose = view.as<op::Transpose>();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool stretched = view.is<op::Broadcast>() && shape[axis] == 1;
    result[transpose != nullptr ? transpose->order[axis] : axis] = stretched ? 0 : position[axis];
  }
  if (const auto* slice = view.as<op::Slice>())
    result[slice->axis] = slice->start + position[slice->axis] * slice->step;
  return result;
}

std::optional<View> strided_view(Value value, Value base) {
  Coordinates position = index_variables(value->shape());
  for (Value view = value; view != base; view = view->inputs[0]) position = operand_position(*view, position);

  View result{0, flatten(position, base->shape()), value->shape(), {}};
  const auto is_index = [](const Factor& factor) { return factor.kind == Factor::Kind::Index; };
  for (int axis = 0; axis < value->rank(); ++axis) {
    const auto form = affine_in(result.offset, axis);
    if (!form || form->stride.contains(is_index)) return std::nullopt;
    result.offset = form->base;
    result.strides.push_back(form->stride);
  }
  return result;
}

}  // namespace roost
