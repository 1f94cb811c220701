#include "frontend/recurrence.h"

#include <string>

#include "frontend/indexing.h"

namespace roost::frontend {
namespace {

constexpr int64_t most_unrolled_steps = 16;

std::vector<Value> unroll(GraphBuilder& builder, Recurrence now, int64_t length, const RecurrentStep& step) {
  const std::vector<Value> sequences = now.sequences;
  const size_t states = now.states.size();
  std::vector<std::vector<Value>> stacks;
  for (int64_t position = 0; position < length; ++position) {
    for (size_t i = 0; i < sequences.size(); ++i)
      now.sequences[i] = drop_axes(builder, builder.slice(sequences[i], 0, position, 1), {0});
    now.states = step(builder, now);
    stacks.resize(now.states.size() - states);
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(unsqueeze(builder, now.states[states + i], 0));
    now.states.resize(states);
  }
  for (const std::vector<Value>& stack : stacks) now.states.push_back(builder.concat(stack, 0));
  return now.states;
}

Graph body_of(GraphBuilder body, Recurrence inside, const RecurrentStep& step) {
  const Value position = body.input("step", DType::Int64, {});
  int count = 0;
  for (std::vector<Value>* values : {&inside.states, &inside.sequences, &inside.fixed}) {
    for (Value& value : *values) value = body.input(std::to_string(count++), value->dtype(), value->shape());
  }
  for (Value& sequence : inside.sequences) sequence = body.gather(sequence, {position});
  body.output("continues", body.constant(true, DType::Bool));
  for (const Value result : step(body, inside)) body.output(std::to_string(count++), result);
  return std::move(body).finish();
}

}  // namespace

std::vector<Value> recur(GraphBuilder& builder, Recurrence recurrence, const RecurrentStep& step) {
  const Size length = recurrence.sequences.at(0)->size(0);
  if (length.is_constant() && length.constant() > 0 && length.constant() <= most_unrolled_steps)
    return unroll(builder, std::move(recurrence), length.constant(), step);

  std::vector<Value> read = recurrence.sequences;
  read.insert(read.end(), recurrence.fixed.begin(), recurrence.fixed.end());
  std::vector<Value> results =
      builder.loop(builder.size_value(length), nullptr, body_of(builder.nested(), recurrence, step),
                   recurrence.states, read);
  for (Value& stack : std::span(results).subspan(recurrence.states.size())) {
    Shape shape = stack->shape();
    shape[0] = length;
    stack = builder.reshape(stack, shape);
  }
  return results;
}

}  // namespace roost::frontend
