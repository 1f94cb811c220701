// The compile pipeline.
#include <map>

#include "core/fail.h"
#include "core/parallel.h"
#include "core/text.h"
#include "engine/absent_device.h"
#include "engine/generator.h"
#include "engine/policy.h"
#include "engine/report.h"
#include "engine/warm_up.h"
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

namespace roost {
namespace {

void check_weights(const Graph& graph, const TensorMap& weights) {
  std::vector<std::string> missing;
  for (const Value node : all_nodes(graph)) {
    const auto* weight = node->as<op::Weight>();
    if (weight == nullptr) continue;
    const auto found = weights.find(weight->name);
    if (found == weights.end() || (found->second.data() == nullptr && found->second.element_count() > 0)) {
      missing.push_back(weight->name);
    } else if (const Tensor& given = found->second;
               given.dtype() != weight->dtype || given.shape() != evaluate(weight->shape, {})) {
      fail<WeightError>("weight '{}': expected {}{}, found {}{}", weight->name, to_string(weight->dtype),
                        to_string(weight->shape), to_string(given.dtype()), to_string(given.shape()));
    }
  }
  if (!missing.empty()) fail<WeightError>("these weights have no data: {}", join(missing, ", "));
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

std::vector<RecipeGroup> group_recipes(const WeightProgram& recipes) {
  std::map<std::string, size_t> by_graph;
  std::vector<RecipeGroup> groups;
  for (const WeightRecipe& recipe : recipes) {
    const auto [entry, is_new] = by_graph.emplace(to_string(recipe.graph), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].recipes.push_back(&recipe);
  }
  return groups;
}

void build_recipe_program(RecipeGroup& group, const Target& target, CompileOptions options) {
  const Graph& graph = group.recipes.front()->graph;
  const Value result = graph.outputs[0].value;
  if (result->is<op::Input>()) return;
  const Target local{target.describe(result->type.device), target.host};
  // The ceiling is on what calls hold. This program's memory is gone before the first.
  options.workspace_size.reset();
  group.program = std::make_unique<Program>(make_plan(graph, local), local, options);
}

void list_weights(const Graph& placed, std::map<std::string, TensorInfo>& by_name) {
  for (const auto& node : placed.nodes) {
    if (const auto* weight = node->as<op::Weight>())
      by_name.emplace(weight->name,
                      TensorInfo{weight->name, weight->dtype, weight->shape, node->type.device});
  }
}

/// One stage's graph, made ready for the back ends.
struct LoweredStage {
  PlacedGraph placed;
  SplitGraph split;
  bool has_measured_sizes = false;
};

struct LoweredModel {
  std::vector<LoweredStage> stages;
  std::optional<Script> script;
};

LoweredModel lower_model(const Graph& graph, const Target& target, const CompileOptions& options,
                         bool is_dry_run) {
  verify(graph);
  check_fallback_ops(graph, options);
  LoweredModel model;
  const auto add_stage = [&](const Graph& part, bool has_measured_sizes) {
    PlacedGraph placed = optimize(part, target, options, is_dry_run);
    SplitGraph split = split_weights(placed.graph);
    model.stages.push_back({std::move(placed), std::move(split), has_measured_sizes});
  };
  if (needs_stages(graph)) {
    StagedGraph staged = split_stages(graph, target.device.device);
    for (const StagedGraph::Stage& stage : staged.stages) add_stage(stage.graph, stage.has_measured_sizes);
    model.script = std::move(staged.script);
  } else {
    add_stage(graph, false);
  }
  return model;
}

/// For a Plan or a Script.
void describe_interface(Engine::State& state, const auto& whole) {
  state.inputs = whole.inputs;
  state.outputs.assign(whole.outputs.begin(), whole.outputs.end() - std::ssize(whole.updated_inputs));
}

}  // namespace

Engine compile(const Graph& graph, const TensorMap& weights, const CompileOptions& options) {
  const auto state = std::make_shared<Engine::State>();
  const CompileOptions used = avoid_absent_device(options);
  const Target& target = state->target = choose_target(used, false);
  if (target.device.present) check_weights(graph, weights);
  LoweredModel model = lower_model(graph, target, used, false);
  state->graph = copy_of(graph);
  state->options = options;
  state->script = std::move(model.script);

  std::vector<std::vector<RecipeGroup>> groups(model.stages.size());
  std::vector<std::function<void()>> tasks;
  state->stages.resize(model.stages.size());
  for (size_t i = 0; i < model.stages.size(); ++i) {
    tasks.emplace_back([&, i] {
      state->stages[i] =
          std::make_unique<Stage>(Program(make_plan(model.stages[i].split.call, target), target, used));
      state->stages[i]->has_measured_sizes = model.stages[i].has_measured_sizes;
    });
    groups[i] = group_recipes(model.stages[i].split.weights);
    for (RecipeGroup& group : groups[i])
      tasks.emplace_back([&] { build_recipe_program(group, target, used); });
  }
  run_in_parallel(tasks.size(), [&](size_t task) { tasks[task](); });

  std::map<std::string, TensorInfo> named_weights;
  std::vector<Dispatcher*> dispatchers;
  for (size_t i = 0; i < model.stages.size(); ++i) {
    Stage& stage = *state->stages[i];
    list_weights(model.stages[i].placed.graph, named_weights);
    if (target.device.present) {
      const WeightStore& store = stage.store.emplace(stage.program);
      for (const RecipeGroup& group : groups[i]) store.fill(group, weights);
      dispatchers.push_back(
          &stage.dispatcher.emplace(stage.program, store.addresses(), state->script.has_value()));
      warm_up(stage);
      attach_generator(*state, stage.program, used);
    }
    add_to_report(state->report, stage.program, model.stages[i].placed.fallbacks);
  }
  for (auto& entry : named_weights) state->weights.push_back(std::move(entry.second));
  if (state->script) {
    describe_interface(*state, *state->script);
    add_to_report(state->report, *state->script);
    if (target.device.present) state->director.emplace(*state->script, dispatchers);
  } else {
    describe_interface(*state, state->stages[0]->program.plan);
  }
  note_absent_device(state->report, options, target.device.device);
  return Engine(state);
}

Report dry_run(const Graph& graph, const CompileOptions& options) {
  const Target target = choose_target(options, true);
  const LoweredModel model = lower_model(graph, target, options, true);
  Report report;
  for (const LoweredStage& stage : model.stages)
    add_to_report(report, Program(make_plan(stage.split.call, target), target), stage.placed.fallbacks);
  if (model.script) add_to_report(report, *model.script);
  return report;
}

}  // namespace roost
