#include "frontend/iteration.h"

#include <algorithm>
#include <string>

#include "frontend/indexing.h"
#include "ir/operator_table.h"

namespace roost::frontend {
namespace {

constexpr int64_t most_steps_in_line = 32;
/// Each trip of a loop waits for the device, so it takes several steps.
constexpr int64_t steps_per_trip = 8;

/// `budget` keeps the walk short.
bool is_constant(Value value, int& budget) {
  if (--budget < 0) return false;
  const bool is_simple = value->is<op::Weight>() || value->is<op::Literal>() || value->is<op::Constant>() ||
                         value->is<op::Map>() || value->is<op::Concat>() || is_view(*value);
  return is_simple &&
         std::ranges::all_of(value->inputs, [&](Value input) { return is_constant(input, budget); });
}

/// A step at or past `count` leaves the state as it was, and emits values that mean nothing.
Iterated take_steps(const Term& first, int64_t steps, const Size& count, std::vector<Value> state,
                    const IterationStep& step, Captures& capture) {
  GraphBuilder& builder = first.builder();
  const Term last = first.with(builder.size_value(count - 1));
  std::vector<std::vector<Value>> emitted;
  const bool is_sure = count == steps;
  for (int64_t i = 0; i < steps; ++i) {
    const Term trip = is_sure ? first.with(builder.size_value(i)) : first + static_cast<double>(i);
    const Iterated next = step(is_sure ? trip : trip.map(MapOp::Min, last), state, capture);
    for (size_t k = 0; k < state.size(); ++k)
      state[k] = is_sure || i == 0 ? next.state[k]
                                   : builder.map(MapOp::Where, {trip <= last, next.state[k], state[k]});
    emitted.resize(next.emitted.size());
    for (size_t k = 0; k < emitted.size(); ++k) emitted[k].push_back(unsqueeze(builder, next.emitted[k], 0));
  }
  Iterated result{std::move(state)};
  for (std::vector<Value>& parts : emitted) result.emitted.push_back(builder.concat(std::move(parts), 0));
  return result;
}

Iterated loop_over_steps(GraphBuilder& builder, const Size& count, const std::vector<Value>& state,
                         const IterationStep& step) {
  GraphBuilder body = builder.nested();
  const Term trip(body, body.input("trip", DType::Int64, {}));
  std::vector<Value> carried;
  carried.reserve(state.size());
  for (const Value value : state)
    carried.push_back(body.input("state " + std::to_string(carried.size()), value->dtype(), value->shape()));
  Captures capture(&body);
  Iterated next =
      take_steps(trip * static_cast<double>(steps_per_trip), steps_per_trip, count, carried, step, capture);
  body.output("goes on", body.constant(true, DType::Bool));
  next.state.insert(next.state.end(), next.emitted.begin(), next.emitted.end());
  for (size_t i = 0; i < next.state.size(); ++i) body.output(std::to_string(i), next.state[i]);

  const Size trips = ceil_div(count, steps_per_trip);
  const std::vector<Value> results =
      builder.loop(builder.size_value(trips), nullptr, std::move(body).finish(), state, capture.operands());
  Iterated result{{results.begin(), results.begin() + std::ssize(state)}};
  for (const Value stacked : std::span(results).subspan(state.size())) {
    Shape shape(stacked->shape().begin() + 1, stacked->shape().end());
    shape[0] = trips * steps_per_trip;
    result.emitted.push_back(builder.reshape(stacked, shape));
  }
  return result;
}

}  // namespace

Value Captures::operator()(Value outer) {
  if (body_ == nullptr || outer == nullptr) return outer;
  Value& inner = captured_[outer];
  if (inner != nullptr) return inner;
  if (int budget = 64; is_constant(outer, budget)) {
    std::vector<Value> inputs;
    for (const Value input : outer->inputs) inputs.push_back((*this)(input));
    return inner = body_->add(outer->op, std::move(inputs));
  }
  operands_.push_back(outer);
  return inner = body_->input("operand " + std::to_string(operands_.size()), outer->dtype(), outer->shape());
}

Iterated iterate(GraphBuilder& builder, const Size& count, std::vector<Value> state,
                 const IterationStep& step) {
  Iterated result;
  if (count.is_constant() && count.constant() > 0 && count.constant() <= most_steps_in_line) {
    Captures itself(nullptr);
    result = take_steps(Term(builder, builder.size_value(0)), count.constant(), count, std::move(state), step,
                        itself);
  } else {
    result = loop_over_steps(builder, count, state, step);
  }
  for (Value& stacked : result.emitted) stacked = builder.slice(stacked, 0, 0, count);
  return result;
}

}  // namespace roost::frontend
