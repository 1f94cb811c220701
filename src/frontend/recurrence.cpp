#include "frontend/recurrence.h"

#include "frontend/iteration.h"

namespace roost::frontend {

std::vector<Value> recur(GraphBuilder& builder, Recurrence recurrence, const RecurrentStep& step) {
  const auto on_slices = [&](const Term& trip, const std::vector<Value>& states, Captures& capture) {
    Recurrence now{states, {}};
    for (const Value sequence : recurrence.sequences)
      now.sequences.push_back(trip.builder().gather(capture(sequence), {trip}));
    for (const Value value : recurrence.fixed) now.fixed.push_back(capture(value));
    const std::vector<Value> given = step(trip.builder(), now);
    return Iterated{{given.begin(), given.begin() + std::ssize(states)},
                    {given.begin() + std::ssize(states), given.end()}};
  };
  Iterated done =
      iterate(builder, recurrence.sequences.at(0)->size(0), std::move(recurrence.states), on_slices);
  done.state.insert(done.state.end(), done.emitted.begin(), done.emitted.end());
  return done.state;
}

}  // namespace roost::frontend
