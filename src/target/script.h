#pragma once

#include <optional>
#include <string>
#include <vector>

#include "roost/graph.h"

namespace roost {

/// How the host runs a graph that one plan cannot: as stages of kernels, with Control steps between them.
/// Values pass between steps through numbered slots.
struct Script {
  struct Step {
    /// A position in the engine's stages, or negative for `control`.
    int stage = -1;
    /// The symbols that the stage's sizes use.
    std::vector<int> symbols = {};
    /// Its bodies are in `bodies`.
    op::Control control = {};
    std::vector<Script> bodies = {};
    std::string source = {};

    std::vector<int> operands = {};
    /// Negative for one that nothing reads.
    std::vector<int> results = {};
    std::vector<TensorInfo> result_types = {};
    /// Those that can be checked once it has run, and the slots that are dead by then.
    std::vector<Requirement> requirements = {};
    std::vector<int> released = {};
  };

  std::vector<FactorPtr> symbols;
  /// How many of the first symbols have their values from the script around this one.
  int inherited = 0;
  /// Those that the inputs decide.
  std::vector<Requirement> requirements;
  /// What each slot holds at first: a constant, or nothing. The inputs go in the first ones.
  std::vector<Datum> slots;
  std::vector<TensorInfo> inputs;
  std::vector<Step> steps;
  /// As in Plan.
  std::vector<TensorInfo> outputs;
  std::vector<size_t> updated_inputs;
  std::vector<int> output_slots;
};

}  // namespace roost
