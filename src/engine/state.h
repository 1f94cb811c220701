#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "roost/engine.h"
#include "runtime/director.h"
#include "runtime/weight_store.h"

namespace roost {

class Generator;
class Variants;

/// A run of kernels that the host does not interrupt to decide anything. Most engines have one.
struct Stage {
  explicit Stage(Program compiled) : program(std::move(compiled)) {}

  Program program;
  bool has_measured_sizes = false;
  /// Both are absent from an engine that was built for hardware elsewhere.
  std::optional<WeightStore> store;
  std::optional<Dispatcher> dispatcher;
};

struct Engine::State {
  /// What the engine was compiled from.
  Graph graph;
  CompileOptions options;
  Target target;

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> weights;
  Report report;

  /// Null unless it is an ONNX model that some calls need another graph of.
  std::shared_ptr<Variants> variants;
  /// Null if nothing is random.
  std::shared_ptr<Generator> generator;
  std::vector<std::unique_ptr<Stage>> stages;
  /// Both are absent if one stage does it all.
  std::optional<Script> script;
  std::optional<Director> director;
};

}  // namespace roost
