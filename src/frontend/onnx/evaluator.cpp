#include "frontend/onnx/evaluator.h"

#include <algorithm>
#include <utility>

#include "ir/operator_table.h"

namespace roost::onnx {
namespace {

using Operands = std::vector<const Elements*>;

bool is_movement(const Node& node) { return is_view(node) || node.is<op::Concat>() || node.is<op::Gather>(); }

/// Calls `finish` on each node after the operands that it `follows`, with no recursion, as chains are long.
template <class Done>
void in_order(Value root, const Done& done, const auto& follows, const auto& finish) {
  for (std::vector<Value> pending{root}; !pending.empty();) {
    const Value node = pending.back();
    const size_t height = pending.size();
    if (!done.contains(node) && follows(node))
      std::ranges::copy_if(node->inputs, std::back_inserter(pending),
                           [&](Value input) { return !done.contains(input); });
    if (pending.size() > height) continue;
    pending.pop_back();
    if (!done.contains(node)) finish(node);
  }
}

int64_t flatten(const Extents& position, const Extents& shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

Extents unflatten(int64_t offset, const Extents& shape) {
  Extents position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) position[axis] = offset % shape[axis];
  return position;
}

Extents extents_of(Value value) { return evaluate(value->shape(), {}); }

/// One node's element at one position, from its operands' elements.
class Step {
 public:
  Step(Value node, const Operands& operands, int64_t offset, const StaysWithin& stays_within)
      : node_(node),
        operands_(operands),
        stays_within_(stays_within),
        offset_(offset),
        position_(unflatten(offset, extents_of(node))) {}

  using Result = std::optional<Element>;

  Result operator()(const op::Constant& op) const { return op.value; }
  Result operator()(const op::Literal& op) const { return op.tensor.at(offset_); }
  Result operator()(const op::Reshape& /*op*/) const { return (*operands_[0])[offset_]; }

  Result operator()(const op::Iota& op) const {
    Size value = op.start;
    for (size_t axis = 0; axis < position_.size(); ++axis) value = value + op.steps[axis] * position_[axis];
    return element_of(value);
  }

  Result operator()(const op::Map& op) const {
    const Element& first = (*operands_[0])[offset_];
    if (op.op != MapOp::Where)
      return map_elements(op, node_->inputs[0]->dtype(), first, (*operands_.back())[offset_], stays_within_);
    const auto* condition = std::get_if<Scalar>(&first);
    return condition == nullptr ? Result() : (*operands_[scalar_as<bool>(*condition) ? 1 : 2])[offset_];
  }

  Result operator()(const op::Transpose& op) const {
    Extents position(position_.size());
    for (size_t axis = 0; axis < position.size(); ++axis) position[op.order[axis]] = position_[axis];
    return at(0, position);
  }

  Result operator()(const op::Broadcast& /*op*/) const {
    Extents position = extents_of(node_->inputs[0]);
    for (size_t axis = 0; axis < position.size(); ++axis)
      position[axis] = position[axis] == 1 ? 0 : position_[axis];
    return at(0, position);
  }

  Result operator()(const op::Slice& op) const {
    if (!op.start.is_constant()) return std::nullopt;
    Extents position = position_;
    position[op.axis] = op.start.constant() + position[op.axis] * op.step;
    return at(0, position);
  }

  Result operator()(const op::Concat& op) const {
    Extents position = position_;
    size_t part = 0;
    for (; position[op.axis] >= node_->inputs[part]->size(op.axis).constant(); ++part)
      position[op.axis] -= node_->inputs[part]->size(op.axis).constant();
    return at(part, position);
  }

  Result operator()(const op::Gather& /*op*/) const {
    const auto inside = position_.begin() + node_->inputs[1]->rank();
    Extents position;
    for (size_t operand = 1; operand < operands_.size(); ++operand) {
      const Result index = at(operand, {position_.begin(), inside});
      if (!index || !std::holds_alternative<Scalar>(*index)) return std::nullopt;
      position.push_back(scalar_as<int64_t>(std::get<Scalar>(*index)));
    }
    position.insert(position.end(), inside, position_.end());
    return at(0, position);
  }

  Result operator()(const op::Reduce& op) const {
    Extents row(position_.size(), 1);
    for (const int axis : op.axes) row[axis] = node_->inputs[0]->size(axis).constant();
    return fold_row(op.op, position_, row);
  }

  Result operator()(const op::Scan& op) const {
    Extents first = position_;
    Extents row(position_.size(), 1);
    row[op.axis] = std::exchange(first[op.axis], 0) + 1;
    return fold_row(op.op, first, row);
  }

  Result operator()(const auto& /*op*/) const { return std::nullopt; }

 private:
  Result at(size_t operand, const Extents& position) const {
    const Extents shape = extents_of(node_->inputs[operand]);
    const auto is_inside = [](int64_t index, int64_t extent) { return index >= 0 && index < extent; };
    if (!std::ranges::equal(position, shape, is_inside)) return std::nullopt;
    return (*operands_[operand])[flatten(position, shape)];
  }

  Result fold_row(ReduceOp op, const Extents& first, const Extents& row) const {
    Result total = Element(identity(op, node_->dtype()));
    for (int64_t i = 0; total && i < Tensor::view(nullptr, DType::Bool, row).element_count(); ++i) {
      Extents position = unflatten(i, row);
      std::ranges::transform(position, first, position.begin(), std::plus());
      const Result next = at(0, position);
      total = i == 0 || !next ? next
                              : map_elements({combiner(op), node_->dtype()}, node_->dtype(), *total, *next,
                                             stays_within_);
    }
    return total;
  }

  Value node_;
  const Operands& operands_;
  const StaysWithin& stays_within_;
  int64_t offset_;
  Extents position_;
};

}  // namespace

Elements elements_of(const Tensor& tensor) {
  Elements elements;
  for (int64_t i = 0; i < tensor.element_count(); ++i) elements.emplace_back(tensor.at(i));
  return elements;
}

bool Evaluator::is_small(Value value) {
  return value->type.container == Container::Tensor && !is_opaque(value->dtype()) &&
         is_static(value->shape()) && element_count(value->shape()).constant() <= most_elements;
}

bool Evaluator::is_decidable(Value value) {
  const auto is_followed = [](Value node) {
    return is_small(node) &&
           (is_movement(*node) || node->is<op::Map>() || node->is<op::Reduce>() || node->is<op::Scan>());
  };
  in_order(value, decidable_, is_followed, [&](Value node) {
    bool& decidable = decidable_[node];
    if (is_followed(node)) {
      decidable = std::ranges::all_of(node->inputs, [&](Value input) { return decidable_.at(input); });
    } else if (is_small(node)) {
      decidable = node->is<op::Weight>() || node->is<op::Input>()
                      ? sources_.can_read(node)
                      : node->is<op::Constant>() || node->is<op::Literal>() || node->is<op::Iota>();
    }
  });
  return decidable_.at(value);
}

/// Movement is followed in any case, since a shape is often only partly known.
bool Evaluator::follows(Value node) {
  return is_decidable(node) || (is_movement(*node) && std::ranges::all_of(node->inputs, is_small) &&
                                (!node->is<op::Gather>() || is_decidable(node->inputs[1])));
}

const Elements& Evaluator::elements(Value value) {
  in_order(
      value, elements_, [&](Value node) { return follows(node); },
      [&](Value node) { elements_[node] = compute(node); });
  return elements_.at(value);
}

Elements Evaluator::compute(Value node) {
  const bool is_followed = follows(node);
  const bool is_source = node->is<op::Weight>() || node->is<op::Input>();
  Operands operands;
  for (size_t i = 0; is_followed && i < node->inputs.size(); ++i)
    operands.push_back(&elements_.at(node->inputs[i]));
  Elements elements =
      is_source && is_followed ? sources_.read(node) : Elements(element_count(node->shape()).constant());
  for (int64_t offset = 0; offset < std::ssize(elements); ++offset) {
    Element& element = elements[offset];
    if (is_followed && !is_source)
      element = std::visit(Step(node, operands, offset, stays_within_), node->op).value_or(Unknown{});
    // What a source gives may speak of another graph's values.
    if (const auto* unknown = std::get_if<Unknown>(&element);
        unknown != nullptr && (is_source || unknown->value == nullptr))
      element = Unknown{node, offset};
  }
  return elements;
}

}  // namespace roost::onnx
