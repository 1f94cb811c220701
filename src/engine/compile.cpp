// The compile pipeline.
#include <algorithm>

#include "core/fail.h"
#include "core/kernel_set.h"
#include "core/parallel.h"

#include "engine/absent_device.h"
#include "engine/generator.h"
#include "engine/policy.h"
#include "engine/refit.h"
#include "engine/report.h"
#include "engine/weights.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "passes/fuse.h"
#include "passes/guard_indices.h"
#include "passes/join_products.h"
#include "passes/layout.h"
#include "passes/lower.h"
#include "passes/lower_ordering.h"
#include "passes/place.h"
#include "passes/plan_memory.h"
#include "passes/precision.h"
#include "passes/recognize.h"
#include "passes/simplify.h"
#include "passes/split_stages.h"
#include "passes/split_weights.h"
#include "passes/verify_plan.h"
#include "target/mover.h"

namespace roost {
namespace {

/// By weight. Throws WeightError for those that do not fit.
WeightStore::Changes choose_sources(const WeightNames& names, const WeightSources& given,
                                    MissingWeights missing) {
  WeightStore::Changes sources;
  std::vector<std::string> absent;
  for (const WeightNames::Weight& weight : names.weights()) {
    const auto found = given.find(weight.name);
    if (found != given.end()) {
      if (const auto reason = misfit(found->second, weight.dtype, weight.shape))
        fail<WeightError>("weight '{}': {}", weight.name, *reason);
    }
    const bool has_data = found != given.end() && found->second.has_data();
    sources.push_back(has_data ? &found->second : nullptr);
    if (!has_data) absent.emplace_back(weight.name);
  }
  if (!absent.empty() && missing == MissingWeights::Refuse)
    fail<WeightError>("these weights have no data: {}", list_names(absent));
  return sources;
}

struct PlacedGraph {
  Graph graph;
  std::vector<Report::Fallback> fallbacks;
};

PlacedGraph optimize(const Graph& portable, const Target& target, const CompileOptions& options,
                     bool is_dry_run) {
  Graph graph =
      guard_indices(portable, [&](const Node& call) { return !assign_call(call, target).device.is_host(); });
  graph = choose_layouts(simplify(recognize_patterns(simplify(graph))));
  graph = simplify(apply_precision(join_products(graph), options.precision));
  Partition parts = partition(graph, target, options.fallback_ops);
  check_fallbacks(parts.fallbacks, options, is_dry_run);
  graph = simplify(lower(lower_ordering(place(graph, parts)), target));
  verify(graph);
  verify_placement(graph);
  return {std::move(graph), std::move(parts.fallbacks)};
}

Plan make_plan(const Graph& graph, const Target& target) {
  Plan plan = fuse(graph);
  verify_placement(plan, target);
  plan.arena = plan_memory(plan);
  return plan;
}

std::unique_ptr<Program> compile_weight_graph(const Graph& graph, const Target& target,
                                              CompileOptions options) {
  const Target local{target.describe(graph.outputs[0].value->type.device), target.host};
  // The ceiling is on what calls hold. This program's memory is gone before the first.
  options.workspace_size.reset();
  return std::make_unique<Program>(make_plan(graph, local), local, options);
}

std::vector<TensorInfo> list_weights(const WeightProgram& program) {
  std::vector<TensorInfo> weights;
  for (const WeightProgram::Origin& origin : std::span(program.origins).first(program.weight_count))
    weights.push_back(
        {origin.name, origin.dtype, Shape(origin.shape.begin(), origin.shape.end()), origin.device});
  return weights;
}

/// One stage's graph, made ready for the back ends.
struct LoweredStage {
  PlacedGraph placed;
  Graph call;
  bool has_measured_sizes = false;
};

struct LoweredModel {
  std::vector<LoweredStage> stages;
  std::optional<Script> script;
  WeightProgram weights;
};

LoweredModel lower_model(const Graph& graph, const Target& target, const CompileOptions& options,
                         bool is_dry_run) {
  verify(graph);
  check_fallback_ops(graph, options);
  LoweredModel model;
  WeightPlanner planner(graph);
  const auto add_stage = [&](const Graph& part, bool has_measured_sizes) {
    PlacedGraph placed = optimize(part, target, options, is_dry_run);
    Graph call = split_weights(placed.graph, planner);
    model.stages.push_back({std::move(placed), std::move(call), has_measured_sizes});
  };
  if (needs_stages(graph)) {
    StagedGraph staged = split_stages(graph, target.device.device);
    for (const StagedGraph::Stage& stage : staged.stages) add_stage(stage.graph, stage.has_measured_sizes);
    model.script = std::move(staged.script);
  } else {
    add_stage(graph, false);
  }
  model.weights = std::move(planner).finish(target.device.present);
  return model;
}

/// For a Plan or a Script.
void describe_interface(Engine::State& state, const auto& whole) {
  state.inputs = whole.inputs;
  state.outputs.assign(whole.outputs.begin(), whole.outputs.end() - std::ssize(whole.updated_inputs));
}

}  // namespace

Engine compile(const Graph& graph, const TensorMap& weights, const CompileOptions& options) {
  return compile_with_sources(graph, WeightSources(weights.begin(), weights.end()), options);
}

Engine compile_with_sources(const Graph& graph, const WeightSources& weights, const CompileOptions& options,
                            MissingWeights missing) {
  const auto state = std::make_shared<Engine::State>();
  state->options = options;
  if (!options.kernels) state->options.kernels = std::make_shared<KernelSet>();
  const CompileOptions used = avoid_absent_device(state->options);
  const Target& target = state->target = choose_target(used, false);
  state->graph = copy_of(graph);
  state->names = std::make_unique<WeightNames>(state->graph);
  const WeightStore::Changes sources =
      choose_sources(*state->names, weights, target.device.present ? missing : MissingWeights::Allow);
  LoweredModel model = lower_model(graph, target, used, false);
  state->script = std::move(model.script);

  std::vector<std::function<void()>> tasks;
  state->stages.resize(model.stages.size());
  for (size_t i = 0; i < model.stages.size(); ++i) {
    tasks.emplace_back([&, i] {
      state->stages[i] =
          std::make_unique<Stage>(Program(make_plan(model.stages[i].call, target), target, used));
      state->stages[i]->has_measured_sizes = model.stages[i].has_measured_sizes;
    });
  }
  for (const DeviceDescription* place : {&target.device, &target.fallback()}) {
    if (!place->device.is_host() && model.weights.call_bytes > 0)
      tasks.emplace_back([&, place] { mover_for(place->device).prepare(*place, used); });
  }
  std::vector<std::unique_ptr<Program>> weight_kernels(model.weights.graphs.size());
  for (size_t i = 0; i < weight_kernels.size(); ++i)
    tasks.emplace_back(
        [&, i] { weight_kernels[i] = compile_weight_graph(model.weights.graphs[i], target, used); });
  run_in_parallel(tasks.size(), [&](size_t task) { tasks[task](); });
  attach_generator(*state, std::make_shared<Generator>(), used);

  for (size_t i = 0; i < model.stages.size(); ++i) {
    Program& program = state->stages[i]->program;

    add_to_report(state->report, program, model.stages[i].placed.fallbacks);
  }
  if (state->script) {
    describe_interface(*state, *state->script);
    add_to_report(state->report, *state->script);
  } else {
    describe_interface(*state, state->stages[0]->program.plan);
  }
  note_absent_device(state->report, options, target.device.device);
  state->report.weight_bytes = model.weights.call_bytes;
  state->weights = list_weights(model.weights);
  state->store = std::make_unique<WeightStore>(std::move(model.weights), std::move(weight_kernels),
                                               used.precision, target.host.processors);
  // An engine that waits for all its weights takes no memory for them yet.
  if (sources.empty() || std::ranges::count(sources, nullptr) < std::ssize(sources)) publish(*state, sources);
  return Engine(state);
}

Report dry_run(const Graph& graph, const CompileOptions& options) {
  const Target target = choose_target(options, true);
  const LoweredModel model = lower_model(graph, target, options, true);
  Report report;
  for (const LoweredStage& stage : model.stages)
    add_to_report(report, Program(make_plan(stage.call, target), target), stage.placed.fallbacks);
  report.weight_bytes = model.weights.call_bytes;
  if (model.script) add_to_report(report, *model.script);
  return report;
}

}  // namespace roost
