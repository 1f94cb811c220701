#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/adapter.h"
#include "engine/weight_names.h"
#include "roost/engine.h"
#include "runtime/director.h"
#include "runtime/gate.h"
#include "runtime/weight_store.h"

namespace roost {

class Generator;
class Variants;

/// A run of kernels that the host does not interrupt to decide anything. Most engines have one.
struct Stage {
  explicit Stage(Program compiled) : program(std::move(compiled)) {}

  Program program;
  bool has_measured_sizes = false;
  /// Absent until the engine is ready.
  std::optional<Dispatcher> dispatcher;
};

struct Engine::State {
  /// What the engine was compiled from.
  Graph graph;
  CompileOptions options;
  Target target;
  /// What front ends put into the file that it was loaded from, for the next one.
  std::map<std::string, std::string> attachments;

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> weights;
  Report report;

  /// Null unless it is an ONNX model that some calls need another graph of.
  std::shared_ptr<Variants> variants;
  /// Its variants share it.
  std::shared_ptr<Generator> generator;
  std::unique_ptr<WeightNames> names;
  /// Before the stages, so that their calls in flight end before it goes.
  std::unique_ptr<WeightStore> store;
  Adaptations adaptations;
  /// Held throughout a refit, and while weights are read back.
  mutable std::mutex refitting;
  /// Each call holds it shared, and a refit alone while it overwrites weights.
  mutable Gate gate;
  /// It has its device and all its weights. This changes once, behind the gate.
  std::atomic<bool> is_ready = false;

  std::vector<std::unique_ptr<Stage>> stages;
  /// Both are absent if one stage does it all.
  std::optional<Script> script;
  std::optional<Director> director;
};

}  // namespace roost
