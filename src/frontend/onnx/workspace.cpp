#include "frontend/onnx/workspace.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/fail.h"

namespace roost::onnx {
namespace {

/// As the only size of a shape.
constexpr int64_t any_rank = -2;

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

}  // namespace

bool is_optional(Container container) {
  return container == Container::OptionalTensor || container == Container::OptionalSequence;
}

Workspace::Workspace(Session& shared, Workspace* outer, GraphBuilder nested)
    : session(shared),
      builder(std::move(nested)),
      outer_(outer),
      inherited_(builder.nested().finish().symbols.size()),
      general_(sources(false), std::bind_front(&Workspace::stays_within, this)),
      per_call_(sources(true), std::bind_front(&Workspace::stays_within, this)) {}

bool Workspace::stays_within(const Size& size, int64_t limit) {
  if (size.upper_bound() <= limit) return true;
  const Size usual = size.substitute([&](const Factor& symbol) -> std::optional<Size> {
    return std::cmp_less(symbol.id, session.limitable_symbols) ? std::optional<Size>(symbol.range.opt)
                                                               : std::nullopt;
  });
  if (!usual.is_constant() || usual.constant() > limit) return false;
  builder.require({limit - size, Requirement::Test::NonNegative,
                   fmt::format("the size {} to be at most {}", to_string(size), limit)});
  return true;
}

Evaluator::Sources Workspace::sources(bool per_call) {
  const auto can_read = [this, per_call](Value node) {
    if (node->is<op::Weight>()) return true;
    if (const auto outer = captured_.find(node); outer != captured_.end())
      return outer_->evaluator(per_call).is_decidable(outer->second);
    return per_call && inputs_.contains(node) && !session.example.empty();
  };
  const auto read = [this, per_call](Value node) {
    if (const auto* weight = node->as<op::Weight>()) return elements_of(fixed_data(weight->name));
    if (const auto outer = captured_.find(node); outer != captured_.end())
      return outer_->evaluator(per_call).elements(outer->second);
    session.read_inputs.insert(inputs_.at(node));
    return elements_of(copy_to(std::get<Tensor>(session.example[inputs_.at(node)]), Device()));
  };
  return {can_read, read};
}

const Tensor& Workspace::fixed_data(const std::string& key) {
  if (const auto known = session.fixed.find(key); known != session.fixed.end()) return known->second;
  const auto found = session.weights.find(key);
  if (found == session.weights.end() ||
      (found->second.data() == nullptr && found->second.element_count() > 0))
    fail<WeightError>("the initializer '{}' shapes the graph, but it has no data", key);
  return session.fixed[key] = copy_to(found->second, Device());
}

Value Workspace::constant(const Tensor& tensor) {
  const bool is_number = tensor.shape().empty() && !is_opaque(tensor.dtype());
  return is_number ? builder.constant(tensor.at(0), tensor.dtype()) : builder.literal(tensor);
}

Value Workspace::fix(Value weight) {
  const Tensor& data = fixed_data(weight->as<op::Weight>()->name);
  // The graph can share this copy.
  const Value literal = data.shape().empty() ? constant(data) : builder.add(op::Literal{data});
  return builder.cast(literal, weight->dtype());
}

Value Workspace::initializer(const StoredTensor& stored) {
  const auto supplied = session.supplied.find(stored.key);
  if (supplied != session.supplied.end()) {
    const Tensor& given = supplied->second;
    if (given.shape() != stored.shape ||
        (given.dtype() != stored.dtype && !(is_float(given.dtype()) && is_float(stored.dtype)))) {
      fail<WeightError>("weight '{}': expected {}{}, found {}{}", stored.key, to_string(stored.dtype),
                        to_string(stored.shape), to_string(given.dtype()), to_string(given.shape()));
    }
    session.weights[stored.key] = given;
  } else if (!session.weights.contains(stored.key)) {
    try {
      session.weights.emplace(stored.key, session.reader.read(stored));
    } catch (
        const WeightError&) {  // NOLINT(bugprone-empty-catch): all that lack data are named together later
    }
  }
  if (stored.dtype == DType::String) return builder.add(op::Literal{fixed_data(stored.key)});
  const Value weight = builder.weight(stored.key, stored.dtype, shape_of(stored.shape));
  return is_structure(stored.dtype) ? fix(weight) : weight;
}

Value Workspace::supplied_input(const std::string& name, const Tensor& tensor) {
  return initializer(
      {.name = name, .dtype = tensor.dtype(), .shape = tensor.shape(), .message = {}, .key = name});
}

Item Workspace::capture(const Item& outer, std::vector<Value>& operands) {
  const Value value = value_of(outer_->builder, outer);
  if (value->is<op::Weight>() || value->is<op::Constant>() || value->is<op::Literal>())
    return {builder.add(value->op)};
  const Value input = builder.input(fmt::format("captured {}", operands.size()), value->dtype(),
                                    value->shape(), value->type.container);
  operands.push_back(value);
  captured_[input] = value;
  return {input, std::nullopt, value->dtype(), element_shape(outer)};
}

Shape Workspace::sizes(Value integers, SizeRange range) {
  if (!Evaluator::is_small(integers)) fail_unknown("the length of a list of sizes");
  Shape found;
  for (const Element& element : evaluator(false).elements(builder.cast(integers, DType::Int64))) {
    std::optional<Size> size = as_size(element);
    if (const auto* unknown = std::get_if<Unknown>(&element)) {
      const Value flat = builder.reshape(unknown->value, {element_count(unknown->value->shape())});
      size = builder.measure(builder.slice(flat, 0, unknown->position, 1), range)[0];
    }
    found.push_back(size.value_or(0));
  }
  return found;
}

void Workspace::fail_unknown(std::string_view what) const {
  if (!session.is_exact) throw NeedsCall();
  fail<UnsupportedError>(
      "{} must follow from constants, shapes and small inputs, but it depends on other data", what);
}

Container container_of(const Item& item) {
  return item.elements ? Container::Sequence : item.value->type.container;
}

Value value_of(GraphBuilder& builder, const Item& item) {
  if (item.value != nullptr) return item.value;
  if (!item.elements) fail<FormatError>("a value that was left out is used");
  return builder.control({"sequence_construct", {{item.dtype, {}, {}, Container::Sequence}}},
                         *item.elements)[0];
}

Value value_as(GraphBuilder& builder, const Item& item, Container container) {
  const Value value = value_of(builder, item);
  const Container held = value->type.container;
  if (held == container) return value;
  const auto is_sequence = [](Container kind) {
    return kind == Container::Sequence || kind == Container::OptionalSequence;
  };
  if (is_sequence(held) != is_sequence(container))
    fail<FormatError>("expected a {}, found a {}", to_string(container), to_string(held));
  op::CallResult result{value->dtype(), {}, {}, container};
  if (container == Container::Tensor) result.shape = with_symbols(builder, item.shape.value_or(Shape()));
  return builder.control({is_optional(container) ? "optional" : "optional_content", {result}}, {value})[0];
}

std::optional<Shape> element_shape(const Item& item) {
  if (!item.elements) return container_of(item) == Container::Tensor ? item.value->shape() : item.shape;
  std::optional<Shape> shape;
  for (const Value element : *item.elements) shape = either_shape(shape, element->shape());
  return shape;
}

std::optional<Shape> either_shape(const std::optional<Shape>& a, const std::optional<Shape>& b) {
  if (!a || !b) return a ? a : b;
  if (a->size() != b->size() || *a == Shape{any_rank} || *b == Shape{any_rank}) return Shape{any_rank};
  Shape shape = *a;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != (*b)[axis]) shape[axis] = -1;
  }
  return shape;
}

void expect_one_rank(const std::optional<Shape>& shape) {
  if (shape == Shape{any_rank})
    fail<UnsupportedError>("a tensor whose rank depends on data is not supported");
}

Shape with_symbols(GraphBuilder& builder, Shape shape) {
  expect_one_rank(shape);
  for (Size& size : shape) {
    if (size == -1) size = builder.unknown_size();
  }
  return shape;
}

}  // namespace roost::onnx
