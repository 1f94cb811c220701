#include "frontend/recurrence.h"

#include "frontend/iteration.h"

namespace roost::frontend {

std::vector<Value> recur(GraphBuilder& builder, Recurrence recurrence, const RecurrentStep& step) {
  const Size length = recurrence.sequences.at(0)->size(0);
  // Even a step that is never taken needs something to read.
  for (Value& sequence : recurrence.sequences)
    sequence = builder.pad(sequence, 0, 0, length == 0 ? 1 : 0, int64_t{0});
  const auto on_slices = [&](const Term& trip, const std::vector<Value>& states, Captures& capture) {
    Recurrence now{states, {}};
    for (const Value sequence : recurrence.sequences)
      now.sequences.push_back(trip.builder().gather(capture(sequence), {trip}));
    for (const Value value : recurrence.fixed) now.fixed.push_back(capture(value));
    const std::vector<Value> given = step(trip.builder(), now);
    return Iterated{{given.begin(), given.begin() + std::ssize(states)},
                    {given.begin() + std::ssize(states), given.end()}};
  };
  Iterated done = iterate(builder, length, std::move(recurrence.states), on_slices);
  done.state.insert(done.state.end(), done.emitted.begin(), done.emitted.end());
  return done.state;
}

}  // namespace roost::frontend
