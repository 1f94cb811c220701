// PyTorch's higher-order operators. Their arguments are named "a", "b"... in order, graphs included.
#include <algorithm>
#include <string>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/iteration.h"

namespace roost::aten {
namespace {

using frontend::Captures;
using Items = std::vector<Item>;

Items joined(Items first, const Items& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Items captured(Items items, Captures& capture) {
  for (Item& item : items) {
    if (const auto* tensor = item.as<Value>()) item = {capture(*tensor)};
    if (const auto* number = item.as<Number>()) item = {Number{capture(number->value)}};
  }
  return items;
}

/// A number becomes a tensor of rank 0.
Value tensor_of(GraphBuilder& builder, const Item& item) {
  if (const auto* tensor = item.as<Value>()) return *tensor;
  if (const auto* number = item.as<Number>()) return number->value;
  if (const auto* size = item.as<Size>()) return builder.size_value(*size);
  if (const auto* truth = item.as<Truth>())
    return builder.cast(builder.size_value(truth->value), DType::Bool);
  if (const auto* flag = item.as<bool>()) return builder.constant(*flag, DType::Bool);
  if (const auto* real = item.as<double>()) return builder.constant(*real, DType::Float64);
  fail<UnsupportedError>("it may pass on only tensors and numbers");
}

std::vector<Value> tensors_of(GraphBuilder& builder, const Items& items) {
  std::vector<Value> values;
  values.reserve(items.size());
  for (const Item& item : items)
    values.push_back(builder.transfer(tensor_of(builder, item), Device::target()));
  return values;
}

/// The reverse, for values that stand in the place of `models`.
Items items_like(const Items& models, std::span<const Value> values) {
  Items items;
  for (size_t i = 0; i < models.size(); ++i)
    items.push_back(models[i].as<Value>() ? Item{values[i]} : Item{Number{values[i]}});
  return items;
}

Value as_condition(GraphBuilder& builder, const Item& item) {
  return builder.reshape(builder.cast(tensor_of(builder, item), DType::Bool), {});
}

Graph finished(GraphBuilder body, const std::vector<Value>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) body.output(std::to_string(i), outputs[i]);
  return std::move(body).finish();
}

/// (condition, if true, if false, operands)
Item cond(Call& call) {
  call.ignore({"b", "c"});
  if (const std::optional<Scalar> known = call.item("a").scalar())
    return {call.run_body(scalar_as<bool>(*known) ? 0 : 1, call.builder, call.list("d"))};
  std::vector<Graph> bodies;
  std::vector<Value> operands;
  Items results;
  for (const size_t side : {0, 1}) {
    GraphBuilder body = call.builder.nested();
    Captures capture(&body);
    results = call.run_body(side, body, captured(call.list("d"), capture));
    const std::vector<Value> outputs = tensors_of(body, results);
    operands = capture.operands();
    bodies.push_back(finished(std::move(body), outputs));
  }
  return {items_like(results, call.builder.branch(as_condition(call.builder, call.item("a")),
                                                  std::move(bodies[0]), std::move(bodies[1]), operands))};
}

/// (condition, step, carried, fixed)
Item while_loop(Call& call) {
  GraphBuilder& builder = call.builder;
  call.ignore({"a", "b"});
  const Items start = call.list("c");
  const std::vector<Value> carried = tensors_of(builder, start);
  const Value begins = as_condition(builder, call.run_body(0, builder, joined(start, call.list("d"))).at(0));

  GraphBuilder body = builder.nested();
  body.input("trip", DType::Int64, {});
  std::vector<Value> state;
  state.reserve(carried.size());
  for (const Value value : carried)
    state.push_back(body.input("state " + std::to_string(state.size()), value->dtype(), value->shape()));
  Captures capture(&body);
  const Items fixed = captured(call.list("d"), capture);
  const Items next = call.run_body(1, body, joined(items_like(start, state), fixed));
  std::vector<Value> outputs = tensors_of(body, next);
  outputs.insert(outputs.begin(), as_condition(body, call.run_body(0, body, joined(next, fixed)).at(0)));
  return {items_like(
      start, builder.loop(nullptr, begins, finished(std::move(body), outputs), carried, capture.operands()))};
}

/// The graph takes the state, a slice of each sequence and the fixed operands. It gives the next state first.
Item over_slices(Call& call, const Items& start, std::string_view sequences, std::string_view fixed) {
  call.ignore({"a"});
  const std::vector<Value> whole = call.tensors(sequences);
  const auto step = [&](const Term& trip, const std::vector<Value>& state, Captures& capture) {
    GraphBuilder& builder = trip.builder();
    Items operands = items_like(start, state);
    for (const Value sequence : whole) operands.push_back({builder.gather(capture(sequence), {trip})});
    const std::vector<Value> given =
        tensors_of(builder, call.run_body(0, builder, joined(operands, captured(call.list(fixed), capture))));
    if (given.size() < state.size()) fail<FormatError>("its graph gives too few results");
    return frontend::Iterated{{given.begin(), given.begin() + std::ssize(state)},
                              {given.begin() + std::ssize(state), given.end()}};
  };
  frontend::Iterated done =
      frontend::iterate(call.builder, whole.at(0)->size(0), tensors_of(call.builder, start), step);
  done.state.insert(done.state.end(), done.emitted.begin(), done.emitted.end());
  return list_of(done.state);
}

Item scan(Call& call) { return over_slices(call, call.list("b"), "c", "d"); }
Item map(Call& call) { return over_slices(call, {}, "b", "c"); }

constexpr Lowering table[] = {
    {"higher_order.cond", cond},
    {"higher_order.map_impl", map},
    {"higher_order.scan", scan},
    {"higher_order.while_loop", while_loop},
};

}  // namespace

std::span<const Lowering> control_lowerings() { return table; }

}  // namespace roost::aten
