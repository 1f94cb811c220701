#pragma once

#include <optional>

#include "roost/engine.h"
#include "runtime/dispatcher.h"
#include "runtime/weight_store.h"

namespace roost {

struct Engine::State {
  explicit State(Program compiled) : program(std::move(compiled)) {}

  Program program;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> weights;
  Report report;
  /// Both are absent from an engine that was built for hardware elsewhere.
  std::optional<WeightStore> store;
  std::optional<Dispatcher> dispatcher;
  std::string architecture;
};

}  // namespace roost
