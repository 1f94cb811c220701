#include "engine/refit.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/fail.h"
#include "engine/variants.h"
#include "engine/warm_up.h"
#include "engine/weight_files.h"
#include "engine/weights.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

void make_ready(Engine::State& state) {
  std::vector<Dispatcher*> dispatchers;
  for (const auto& stage : state.stages) {
    const std::vector<void*> addresses = state.store->addresses(stage->program.plan);
    dispatchers.push_back(&stage->dispatcher.emplace(stage->program, addresses, state.script.has_value()));
    warm_up(*stage, addresses);
  }
  if (state.script) state.director.emplace(*state.script, dispatchers);
  state.is_ready = true;
}

WeightSources by_own_names(const WeightNames& names, const WeightSources& given,
                           const RefitOptions& options) {
  const std::vector<const WeightSource*> sources = names.match(given, options);
  WeightSources matched;
  for (size_t weight = 0; weight < sources.size(); ++weight) {
    if (sources[weight] != nullptr)
      matched.emplace_hint(matched.end(), names.weights()[weight].name, *sources[weight]);
  }
  return matched;
}

}  // namespace

void publish(Engine::State& state, const WeightStore::Changes& changes) {
  WeightStore& store = *state.store;
  store.update(changes, [&](const std::function<void()>& commit) {
    const std::lock_guard closed(state.gate);
    if (state.is_ready) {
      for (const auto& stage : state.stages) stage->dispatcher->wait_for_all();
      if (state.variants) state.variants->clear();
      return commit();
    }
    WeightStore::Changes fresh = changes;
    for (size_t weight = 0; weight < fresh.size(); ++weight) {
      if (store.has_value(weight)) fresh[weight] = nullptr;
    }
    commit();
    try {
      if (state.target.device.present && store.missing().empty()) make_ready(state);
    } catch (const std::exception&) {
      store.forget(fresh);
      throw;
    }
  });
}

void check_complete(const Engine::State& state) {
  if (const std::vector<std::string> missing = state.store->missing(); !missing.empty())
    fail<WeightError>("this engine lacks weights, which a refit can bring: {}", list_names(missing));
}

RefitResult Engine::refit(const WeightSources& weights, const RefitOptions& options) const {
  if (options.key) fail<InputError>("key picks a part of a checkpoint file, but the weights are not a file");
  const WeightNames& names = *state_->names;
  const WeightStore::Changes changes = names.match(weights, options);
  RefitResult result;
  std::vector<std::string> hollow;
  for (size_t weight = 0; weight < changes.size(); ++weight) {
    const std::string_view name = names.weights()[weight].name;
    (changes[weight] == nullptr ? result.unchanged : result.updated).emplace_back(name);
    if (changes[weight] != nullptr && !changes[weight]->has_data()) hollow.emplace_back(name);
  }
  if (!hollow.empty())
    fail<WeightError>("a refit needs values, but these are meta or fake tensors: {}", list_names(hollow));
  const std::lock_guard lock(state_->refitting);
  refit_under_adapter(*state_, changes);
  return result;
}

RefitResult Engine::refit(const std::filesystem::path& file, const RefitOptions& options) const {
  return refit(weights_in_file(state_->graph, *state_->names, file, options),
               {options.strict, options.prefix});
}

WeightSources match_weights(const Graph& graph, const WeightSources& given, const RefitOptions& options) {
  return by_own_names(WeightNames(graph), given, options);
}

WeightSources match_weights(const Graph& graph, const std::filesystem::path& file,
                            const RefitOptions& options) {
  const WeightNames names(graph);
  return by_own_names(names, weights_in_file(graph, names, file, options), options);
}

void with_weights(const Engine::State& state, const std::function<void(std::span<const HeldWeight>)>& use) {
  const std::lock_guard lock(state.refitting);
  const WeightStore& store = *state.store;
  std::vector<HeldWeight> weights;
  for (size_t weight = 0; weight < store.program().weight_count; ++weight) {
    const WeightProgram::Origin& origin = store.program().origins[weight];
    const auto read = [&store, &origin, weight](const Device& device) {
      if (!store.has_value(weight)) fail<WeightError>("the weight '{}' has no value yet", origin.name);
      return store.read(weight, device);
    };
    weights.push_back({origin.name, origin.canonical, origin.shape, store.has_value(weight), read});
  }
  use(weights);
}

Engine compile_like(const Engine::State& state, const Graph& graph) {
  std::set<std::string_view> needed;
  for (const Value node : all_nodes(graph)) {
    if (const auto* weight = node->as<op::Weight>()) needed.insert(weight->name);
  }
  CompileOptions options = state.options;
  options.device = state.target.device.device;
  options.kernels = nullptr;
  std::optional<Engine> engine;
  with_weights(state, [&](std::span<const HeldWeight> held) {
    WeightSources sources;
    for (const HeldWeight& weight : held) {
      if (needed.contains(weight.name))
        sources.try_emplace(weight.name, weight.dtype, weight.shape, [&] { return weight.read(Device()); });
    }
    engine = compile_with_sources(graph, sources, options);
  });
  return engine.value();  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace roost
