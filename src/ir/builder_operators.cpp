// GraphBuilder's conveniences: NumPy's conventions, spelled out in the strict nodes of operators.h.
#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "core/strided_copy.h"
#include "ir/operator_table.h"
#include "roost/graph_builder.h"

namespace roost {
namespace {

Shape with_size(Shape shape, int axis, const Size& size) {
  shape[axis] = size;
  return shape;
}

Shape leading_axes(Value matrix) { return {matrix->shape().begin(), matrix->shape().end() - 2}; }

Shape followed_by(Shape shape, const Shape& rest) {
  shape.insert(shape.end(), rest.begin(), rest.end());
  return shape;
}

}  // namespace

Value GraphBuilder::input(std::string name, DType dtype, Shape shape, Container container) {
  if (std::ranges::any_of(graph_.inputs, [&](Value other) { return other->as<op::Input>()->name == name; })) {
    fail<FormatError>("two inputs are named '{}'", name);
  }
  return add(op::Input{std::move(name), dtype, std::move(shape), container});
}

Value GraphBuilder::weight(std::string name, DType dtype, Shape shape) {
  return add(op::Weight{std::move(name), dtype, std::move(shape)});
}

Value GraphBuilder::literal(const Tensor& tensor) {
  if (!tensor.device().is_host())
    fail<DeviceError>("expected a literal on the cpu, found one on {}", to_string(tensor.device()));
  if (tensor.dtype() == DType::String) return add(op::Literal{copy_strings(tensor)});
  const Tensor owned = Tensor::empty(tensor.dtype(), tensor.shape());
  copy_on_host(owned, tensor);
  return add(op::Literal{owned});
}

Value GraphBuilder::constant(Scalar value, DType dtype) { return add(op::Constant{value, dtype}); }

Value GraphBuilder::full(const Shape& shape, Scalar value, DType dtype) {
  return broadcast(constant(value, dtype), shape);
}

Value GraphBuilder::iota(const Shape& shape, int axis) {
  return add(op::Iota{
      shape, 0, with_size(Shape(shape.size(), 0), normalize_axis(axis, static_cast<int>(shape.size())), 1)});
}

Value GraphBuilder::size_value(const Size& size) {
  return size.is_constant() ? constant(size.constant(), DType::Int64) : add(op::Iota{{}, size, {}});
}

Shape GraphBuilder::broadcast_shape(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Size& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] == 1 || shorter[i] == size) continue;
    require({size - shorter[i], Requirement::Test::Zero,
             fmt::format("the shapes {} and {} to broadcast", to_string(a), to_string(b))});
    if (shorter[i].is_constant()) size = shorter[i];
  }
  return shape;
}

Value GraphBuilder::map(MapOp op, std::vector<Value> operands) {
  if (operands.empty()) fail<FormatError>("{} needs operands", to_string(op));
  Shape shape;
  for (const Value operand : operands) shape = broadcast_shape(shape, operand->shape());
  for (Value& operand : operands) operand = broadcast(operand, shape);
  const DType result = info(op).gives_bool ? DType::Bool : operands.back()->dtype();
  return add(op::Map{op, result}, std::move(operands));
}

Value GraphBuilder::map(MapOp op, Value x, Scalar value) { return map(op, {x, constant(value, x->dtype())}); }

Value GraphBuilder::cast(Value x, DType dtype) {
  return x->dtype() == dtype ? x : add(op::Map{MapOp::Cast, dtype}, {x});
}

Value GraphBuilder::bitcast(Value x, DType dtype) {
  // Opaque values are bits already, so nothing was rounded on the way.
  if (x->is<op::Bitcast>() && !is_float(x->inputs[0]->dtype())) x = x->inputs[0];
  return x->dtype() == dtype ? x : add(op::Bitcast{dtype}, {x});
}

Value GraphBuilder::reshape(Value x, const Shape& shape) {
  return x->shape() == shape ? x : add(op::Reshape{shape}, {x});
}

Value GraphBuilder::transpose(Value x, std::vector<int> order) {
  bool changes = std::ssize(order) != x->rank();
  for (int i = 0; i < std::ssize(order); ++i) {
    order[i] = normalize_axis(order[i], x->rank());
    changes = changes || order[i] != i;
  }
  return changes ? add(op::Transpose{std::move(order)}, {x}) : x;
}

Value GraphBuilder::swap_axes(Value x, int first, int second) {
  std::vector<int> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[normalize_axis(first, x->rank())], order[normalize_axis(second, x->rank())]);
  return transpose(x, std::move(order));
}

Value GraphBuilder::broadcast(Value x, const Shape& shape) {
  if (x->rank() > 0 && x->rank() <= std::ssize(shape)) {
    Shape aligned = followed_by(Shape(shape.size() - x->rank(), 1), x->shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (aligned[axis] == 1 || aligned[axis] == shape[axis]) continue;
      require({aligned[axis] - shape[axis], Requirement::Test::Zero,
               fmt::format("the shape {} to broadcast to {}", to_string(x->shape()), to_string(shape))});
      aligned[axis] = shape[axis];
    }
    x = reshape(x, aligned);
  }
  return x->shape() == shape ? x : add(op::Broadcast{shape}, {x});
}

Value GraphBuilder::slice(Value x, int axis, const Size& start, const Size& length, int64_t step) {
  axis = normalize_axis(axis, x->rank());
  if (start == 0 && step == 1 && length == x->size(axis)) return x;
  return add(op::Slice{axis, start, length, step}, {x});
}

Value GraphBuilder::concat(std::vector<Value> parts, int axis) {
  if (parts.empty()) fail<FormatError>("concat needs operands");
  if (parts.size() == 1) return parts[0];
  const Shape first = parts[0]->shape();
  axis = normalize_axis(axis, parts[0]->rank());
  for (Value& part : parts) {
    if (part->rank() != std::ssize(first)) continue;
    const Shape fitted = with_size(first, axis, part->size(axis));
    for (int i = 0; i < part->rank(); ++i) require_equal(part->size(i), fitted[i]);
    part = reshape(part, fitted);
  }
  return add(op::Concat{axis}, std::move(parts));
}

Value GraphBuilder::pad(Value x, int axis, const Size& before, const Size& after, Scalar value) {
  axis = normalize_axis(axis, x->rank());
  const auto filler = [&](const Size& length) {
    return full(with_size(x->shape(), axis, length), convert(value, x->dtype()), x->dtype());
  };
  std::vector<Value> parts{x};
  if (before != 0) parts.insert(parts.begin(), filler(before));
  if (after != 0) parts.push_back(filler(after));
  return concat(std::move(parts), axis);
}

Value GraphBuilder::gather(Value data, std::vector<Value> indices) {
  Shape shape;
  for (const Value index : indices) shape = broadcast_shape(shape, index->shape());
  for (Value& index : indices)
    index = broadcast(is_integer(index->dtype()) ? cast(index, DType::Int64) : index, shape);
  indices.insert(indices.begin(), data);
  return add(op::Gather{}, std::move(indices));
}

Value GraphBuilder::scatter(Value data, Value updates, std::vector<Value> indices,
                            std::optional<ReduceOp> fold) {
  const Value places = gather(data, std::move(indices));
  std::vector<Value> operands = places->inputs;
  operands.insert(operands.begin() + 1, broadcast(updates, places->shape()));
  return add(op::Scatter{fold}, std::move(operands));
}

Value GraphBuilder::reduce(ReduceOp op, Value x, std::vector<int> axes) {
  for (int& axis : axes) axis = normalize_axis(axis, x->rank());
  std::ranges::sort(axes);
  return axes.empty() ? x : add(op::Reduce{op, std::move(axes)}, {x});
}

Value GraphBuilder::mean(Value x, const std::vector<int>& axes) {
  const DType wide = arithmetic_type(x->dtype());
  const Value sum = reduce(ReduceOp::Sum, cast(x, wide), axes);
  Size count = 1;
  for (const int axis : axes) count = count * x->size(axis);
  return cast(map(MapOp::Div, {sum, cast(size_value(count), wide)}), x->dtype());
}

Value GraphBuilder::scan(ReduceOp op, Value x, int axis) {
  return add(op::Scan{op, normalize_axis(axis, x->rank())}, {x});
}

Value GraphBuilder::matmul(Value a, Value b, Value bias) {
  if (a->rank() == 0 || b->rank() == 0)
    fail<FormatError>("{}: a product needs operands of rank 1 or more", source_);
  const Value left = a->rank() == 1 ? reshape(a, {1, a->size(0)}) : a;
  const Value right = b->rank() == 1 ? reshape(b, {b->size(0), 1}) : b;
  const Size& rows = left->size(-2);
  const Size& depth = right->size(-2);
  const Size& columns = right->size(-1);
  require({left->size(-1) - depth, Requirement::Test::Zero,
           fmt::format("the inner sizes of {} and {} to be equal", to_string(a->shape()),
                       to_string(b->shape()))});

  Shape shape = broadcast_shape(leading_axes(left), leading_axes(right));
  std::vector<Value> operands;
  if (element_count(leading_axes(right)) == 1) {
    operands = {reshape(left, {element_count(shape) * rows, depth}), reshape(right, {depth, columns})};
  } else {
    operands = {broadcast(left, followed_by(shape, {rows, depth})),
                broadcast(right, followed_by(shape, {depth, columns}))};
  }
  if (bias != nullptr) operands.push_back(bias);
  if (a->rank() > 1) shape.push_back(rows);
  if (b->rank() > 1) shape.push_back(columns);
  return reshape(add(op::MatMul{a->dtype()}, std::move(operands)), shape);
}

Value GraphBuilder::softmax(Value x, int axis) {
  return add(op::Softmax{normalize_axis(axis, x->rank())}, {x});
}

Value GraphBuilder::norm(Value x, Value scale, Value shift, op::Norm attributes) {
  const Shape row{x->size(normalize_axis(-1, x->rank()))};
  // Adding -0 changes nothing, so simplification can drop it; adding +0 would turn -0 into +0.
  return add(attributes, {x, scale != nullptr ? scale : full(row, 1.0, x->dtype()),
                          shift != nullptr ? shift : full(row, -0.0, x->dtype())});
}

Value GraphBuilder::attention(Value q, Value k, Value v, Value mask, op::Attention attributes) {
  std::vector<Value> operands{q, k, v};
  if (mask != nullptr && q->rank() == 4 && k->rank() == 4) {
    operands.push_back(broadcast(mask, {q->size(0), q->size(2), q->size(1), k->size(1)}));
  }
  return add(std::move(attributes), std::move(operands));
}

Value GraphBuilder::transfer(Value x, const Device& device) {
  return x->type.device == device ? x : add(op::Transfer{device}, {x});
}

}  // namespace roost
