#pragma once

#include <functional>
#include <vector>

#include "roost/graph_builder.h"

namespace roost::frontend {

struct Recurrence {
  /// Each step gives the next ones, of the same types.
  std::vector<Value> states;
  /// Steps run along the first axis of these, of which there is at least one.
  std::vector<Value> sequences;
  /// Whatever else a step reads.
  std::vector<Value> fixed = {};
};

/// Takes one step's own builder and values, with each sequence's element in its place. Gives the next states,
/// then the step's results.
using RecurrentStep = std::function<std::vector<Value>(GraphBuilder&, const Recurrence&)>;

/// The last states, then each of the steps' results stacked along a new first axis. A few steps are laid out
/// one after another, and any other number becomes a loop.
std::vector<Value> recur(GraphBuilder& builder, Recurrence recurrence, const RecurrentStep& step);

}  // namespace roost::frontend
