#include "passes/layout.h"

#include <algorithm>

#include "ir/operator_table.h"
#include "ir/rewrite.h"
#include "passes/simplify/simplifier.h"

namespace roost {
namespace {

using Order = std::vector<int>;

/// The order of `x`, if it is a Transpose that only brings its operand's last axis forward.
const Order* channel_move(Value x) {
  const auto* transpose = (is_widening(*x) ? x->inputs[0] : x)->as<op::Transpose>();
  if (transpose == nullptr) return nullptr;
  Order others = transpose->order;
  std::erase(others, x->rank() - 1);
  return std::ranges::is_sorted(others) ? &transpose->order : nullptr;
}

Order inverse_of(const Order& order) {
  Order inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

/// The operator for operands whose axis i is at order[i], if there is one.
std::optional<Operator> with_axes_moved(Operator op, const Order& order) {
  if (auto* concat = std::get_if<op::Concat>(&op)) {
    concat->axis = order[concat->axis];
  } else if (auto* softmax = std::get_if<op::Softmax>(&op)) {
    softmax->axis = order[softmax->axis];
  } else if (auto* reduce = std::get_if<op::Reduce>(&op)) {
    for (int& axis : reduce->axes) axis = order[axis];
    std::ranges::sort(reduce->axes);
  } else if (!std::holds_alternative<op::Map>(op)) {
    return std::nullopt;
  }
  return op;
}

/// A Gather that keeps the rank, as pools and resizes do. With an index for every axis, its axes can be in
/// any order.
Value gather_in_layout(Simplifier& make, const Node& node, const std::vector<Value>& inputs) {
  const Order* order = channel_move(inputs[0]);
  if (order == nullptr || inputs[0]->rank() != node.rank()) return nullptr;
  const Order inverse = inverse_of(*order);
  std::vector<Value> operands{make.transpose(inputs[0], inverse)};
  Shape padded = inputs[1]->shape();
  padded.resize(node.rank(), 1);
  for (const int axis : inverse) {
    const Value index = axis + 1 < std::ssize(inputs)
                            ? make.broadcast(make.reshape(inputs[axis + 1], padded), node.shape())
                            : make.builder().iota(node.shape(), axis);
    operands.push_back(make.transpose(index, inverse));
  }
  return make.transpose(make.add(node.op, operands), *order);
}

/// A Reduce over an image's pixels, as rounds that each fold slices of it. Their loads run along the
/// channels, where a row of pixels would cross them.
Value fold_pixels(Simplifier& make, const op::Reduce& reduce, Value x) {
  // As many as one kernel takes.
  constexpr int64_t most_slices = 49;
  const int axes = x->rank() - 2;
  if (axes < 1 || std::ssize(reduce.axes) != axes || reduce.axes.front() != 1 || reduce.axes.back() != axes)
    return nullptr;
  const Size pixels = element_count(std::span(x->shape()).subspan(1, axes));
  if (!pixels.is_constant() || pixels == 0 || !x->size(-1).is_constant() || x->size(-1).constant() < 16)
    return nullptr;

  Value line = make.reshape(make.cast(x, arithmetic_type(x->dtype())), {x->size(0), pixels, x->size(-1)});
  for (int64_t count = pixels.constant(); count > 1; count = line->size(1).constant()) {
    const int64_t length = ceil_div(count, most_slices).constant();
    Value folded = make.slice(line, 1, 0, length);
    for (int64_t start = length; start < count; start += length) {
      const Value part = make.slice(line, 1, start, std::min(length, count - start));
      const Value whole =
          make.builder().pad(part, 1, 0, length - part->size(1), identity(reduce.op, part->dtype()));
      folded = make.map(combiner(reduce.op), {folded, whole});
    }
    line = folded;
  }
  Shape shape = x->shape();
  for (const int axis : reduce.axes) shape[axis] = 1;
  return make.reshape(make.cast(line, x->dtype()), shape);
}

Value sink_transpose(Simplifier& make, const Node& node, std::vector<Value> inputs) {
  if (node.is<op::Gather>()) return gather_in_layout(make, node, inputs);
  const auto moved = std::ranges::find_if(inputs, channel_move);
  if (moved == inputs.end()) return nullptr;
  const Order& order = *channel_move(*moved);
  const std::optional<Operator> op = with_axes_moved(node.op, order);
  if (!op) return nullptr;
  for (Value& input : inputs) input = make.transpose(input, inverse_of(order));
  const auto* reduce = std::get_if<op::Reduce>(&*op);
  const Value folded = reduce != nullptr ? fold_pixels(make, *reduce, inputs[0]) : nullptr;
  return make.transpose(folded != nullptr ? folded : make.add(*op, inputs), order);
}

}  // namespace

Graph choose_layouts(const Graph& graph) {
  std::vector<bool> follows_convolution(graph.nodes.size());
  return rewrite(graph,
                 [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) -> Value {
                   const bool follows = std::ranges::any_of(
                       node.inputs, [&](Value input) -> bool { return follows_convolution[input->id]; });
                   follows_convolution[node.id] = node.is<op::Conv>() || follows;
                   if (!follows) return nullptr;
                   Simplifier make(builder);
                   const Value sunk = sink_transpose(make, node, inputs);
                   return sunk != nullptr ? sunk : make.add(node.op, inputs);
                 });
}

}  // namespace roost
