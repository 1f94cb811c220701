#include "frontend/onnx/repeat.h"

#include <algorithm>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "ir/requirement.h"

namespace roost::onnx {
namespace {

/// Trips times the body's nodes.
constexpr int64_t most_unrolled_nodes = 4096;

std::optional<int64_t> known_integer(Workspace& workspace, Value value) {
  if (element_count(value->shape()) != 1)
    fail<FormatError>("expected one element, found {}", to_string(value->type));
  Evaluator& evaluator = workspace.evaluator(false);
  const std::optional<Size> size =
      evaluator.is_decidable(value) ? as_size(evaluator.elements(value)[0]) : std::nullopt;
  return size && size->is_constant() ? std::optional(size->constant()) : std::nullopt;
}

Value tensor_of(const Item& item) {
  if (container_of(item) != Container::Tensor)
    fail<FormatError>("expected a tensor from its body, found a {}", to_string(container_of(item)));
  return item.value;
}

Items take_step(const Repetition& repetition, const Trip& trip) {
  Items outputs = repetition.step(trip);
  if (outputs.size() <= trip.carried.size())
    fail<FormatError>("expected its body to give each of {} carried values", trip.carried.size());
  return outputs;
}

std::optional<Items> unroll(Workspace& workspace, const Body& body, const Repetition& repetition) {
  GraphBuilder& builder = workspace.builder;
  const int64_t most_trips = most_unrolled_nodes / (std::ssize(body.graph().nodes) + 1);
  const std::optional<int64_t> trips =
      repetition.trips == nullptr ? std::nullopt : known_integer(workspace, repetition.trips);
  if (!trips || *trips < 1 || *trips > most_trips) return std::nullopt;
  if (repetition.condition != nullptr && known_integer(workspace, repetition.condition) != 1)
    return std::nullopt;

  Items carried = repetition.carried;
  std::vector<std::vector<Value>> stacks;
  for (int64_t trip = 0; trip < *trips; ++trip) {
    const Items outputs =
        take_step(repetition, {workspace, body, builder.size_value(trip), carried, repetition.fixed});
    const std::optional<int64_t> goes_on = known_integer(workspace, tensor_of(outputs[0]));
    if (!goes_on) return std::nullopt;
    std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
    stacks.resize(outputs.size() - 1 - carried.size());
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(frontend::unsqueeze(builder, tensor_of(outputs[1 + carried.size() + i]), 0));
    if (*goes_on == 0) break;
  }
  for (const std::vector<Value>& stack : stacks) carried.push_back({builder.concat(stack, 0)});
  return carried;
}

/// `shapes` is what is assumed of the carried items. Gives nothing if the body shows that to be too much.
std::optional<Items> try_loop(Workspace& workspace, const Body& outer_body, const Repetition& repetition,
                              const std::vector<Value>& initial, std::vector<std::optional<Shape>>& shapes) {
  Workspace inner(&workspace);
  GraphBuilder& builder = inner.builder;
  const size_t inherited = inner.inherited();
  const Value number = builder.input("trip", DType::Int64, {});
  Items carried;
  for (const Value start : initial) {
    const std::optional<Shape>& shape = shapes[carried.size()];
    const Container container = start->type.container;
    const Shape sizes =
        container == Container::Tensor ? with_symbols(builder, shape.value_or(Shape())) : Shape();
    carried.push_back(
        {builder.input(fmt::format("carried {}", carried.size()), start->dtype(), sizes, container),
         std::nullopt, start->dtype(), shape});
  }
  std::vector<Value> operands;
  Items fixed;
  for (const Item& item : repetition.fixed) fixed.push_back(inner.capture(item, operands));
  const Body body(outer_body, inner, operands);
  const Items outputs = take_step(repetition, {inner, body, number, carried, fixed});

  const std::vector<std::optional<Shape>> assumed = shapes;
  for (size_t i = 0; i < shapes.size(); ++i)
    shapes[i] = either_shape(shapes[i], seen_from_outside(element_shape(outputs[i + 1]), inherited));
  if (shapes != assumed) return std::nullopt;

  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool is_carried = i > 0 && i <= initial.size();
    builder.output(std::to_string(i), is_carried
                                          ? value_as(builder, outputs[i], initial[i - 1]->type.container)
                                          : tensor_of(outputs[i]));
  }
  Items results;
  for (const Value result : workspace.builder.loop(repetition.trips, repetition.condition,
                                                   std::move(builder).finish(), initial, operands))
    results.push_back({result, std::nullopt, result->dtype(),
                       results.size() < shapes.size() ? shapes[results.size()] : std::nullopt});
  return results;
}

}  // namespace

Body::Body(Call& call, std::string_view attribute)
    : scope_(call.scope), workspace_(call.scope.workspace), source_(call.type()) {
  const auto* graph = std::get_if<std::shared_ptr<GraphRecord>>(&call.attribute(attribute).held);
  if (graph == nullptr) fail<FormatError>("expected its attribute '{}' to be a graph", attribute);
  graph_ = graph->get();
}

Body::Body(const Body& outer, Workspace& inner, std::vector<Value>& operands)
    : scope_(outer.scope_), workspace_(inner), source_(outer.source_), graph_(outer.graph_) {
  for (const std::string& name : graph_->captures)
    captured_.push_back(inner.capture(scope_.look_up(name), operands));
}

Items Body::lower(const Items& inputs) const {
  Scope scope(workspace_, *graph_, scope_);
  for (size_t i = 0; i < captured_.size(); ++i) scope.define(graph_->captures[i], captured_[i]);
  Items outputs = scope.lower(inputs);
  workspace_.builder.set_source(source_);
  return outputs;
}

std::optional<Shape> seen_from_outside(std::optional<Shape> shape, size_t inherited) {
  for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
    const std::set<int> symbols = symbols_in((*shape)[axis]);
    if (!symbols.empty() && *symbols.rbegin() >= static_cast<int>(inherited)) (*shape)[axis] = -1;
  }
  return shape;
}

Items repeat(Call& call, const Repetition& repetition) {
  Workspace& workspace = call.scope.workspace;
  const Body body(call, "body");
  if (std::optional<Items> results = unroll(workspace, body, repetition)) return *results;
  std::vector<Value> initial;
  std::vector<std::optional<Shape>> shapes;
  for (const Item& item : repetition.carried) {
    initial.push_back(value_of(workspace.builder, item));
    shapes.push_back(element_shape(item));
  }
  // Each failure gives up a size, so this ends.
  while (true) {
    if (std::optional<Items> results = try_loop(workspace, body, repetition, initial, shapes))
      return *results;
  }
}

}  // namespace roost::onnx
