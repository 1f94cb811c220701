// The compile pipeline.
#include <map>

#include "core/fail.h"
#include "core/parallel.h"
#include "core/text.h"
#include "engine/absent_device.h"
#include "engine/policy.h"
#include "engine/report.h"
#include "engine/warm_up.h"
#include "ir/verify.h"
#include "passes/fuse.h"
#include "passes/guard_indices.h"
#include "passes/join_products.h"
#include "passes/lower.h"
#include "passes/place.h"
#include "passes/plan_memory.h"
#include "passes/precision.h"
#include "passes/recognize.h"
#include "passes/simplify.h"
#include "passes/split_weights.h"
#include "passes/verify_plan.h"

namespace roost {
namespace {

void check_weights(const Graph& graph, const TensorMap& weights) {
  std::vector<std::string> missing;
  for (const auto& node : graph.nodes) {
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
  verify(portable);
  check_fallback_ops(portable, options);
  Graph graph =
      guard_indices(portable, [&](const Node& call) { return !assign_call(call, target).device.is_host(); });
  graph = simplify(recognize_patterns(simplify(graph)));
  graph = simplify(apply_precision(join_products(graph), options.precision));
  Partition parts = partition(graph, target, options.fallback_ops);
  check_fallbacks(parts.fallbacks, options, is_dry_run);
  graph = simplify(lower(place(graph, parts), target));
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

std::vector<TensorInfo> list_weights(const Graph& placed) {
  std::map<std::string, TensorInfo> by_name;
  for (const auto& node : placed.nodes) {
    if (const auto* weight = node->as<op::Weight>())
      by_name.emplace(weight->name,
                      TensorInfo{weight->name, weight->dtype, weight->shape, node->type.device});
  }
  std::vector<TensorInfo> weights;
  weights.reserve(by_name.size());
  for (auto& entry : by_name) weights.push_back(std::move(entry.second));
  return weights;
}

}  // namespace

Engine compile(const Graph& graph, const TensorMap& weights, const CompileOptions& options) {
  const CompileOptions used = avoid_absent_device(options);
  const Target target = choose_target(used, false);
  if (target.device.present) check_weights(graph, weights);
  const PlacedGraph placed = optimize(graph, target, used, false);
  const SplitGraph split = split_weights(placed.graph);

  std::shared_ptr<Engine::State> state;
  std::vector<RecipeGroup> groups = group_recipes(split.weights);
  run_in_parallel(groups.size() + 1, [&](size_t task) {
    if (task > 0) return build_recipe_program(groups[task - 1], target, used);
    state = std::make_shared<Engine::State>(Program(make_plan(split.call, target), target, used));
  });

  const Plan& plan = state->program.plan;
  state->outputs.assign(plan.outputs.begin(), plan.outputs.end() - std::ssize(plan.updated_inputs));
  state->weights = list_weights(placed.graph);
  state->architecture = target.device.architecture;
  if (target.device.present) {
    const WeightStore& store = state->store.emplace(state->program);
    for (const RecipeGroup& group : groups) store.fill(group, weights);
    state->dispatcher.emplace(state->program, store.addresses());
    warm_up(*state);
  }
  state->report = make_report(state->program, placed.fallbacks);
  note_absent_device(state->report, options, target.device.device);
  return Engine(state);
}

Report dry_run(const Graph& graph, const CompileOptions& options) {
  const Target target = choose_target(options, true);
  const PlacedGraph placed = optimize(graph, target, options, true);
  return make_report(Program(make_plan(split_weights(placed.graph).call, target), target), placed.fallbacks);
}

}  // namespace roost
