#include "engine/variants.h"

#include <algorithm>

#include "core/fail.h"
#include "engine/generator.h"
#include "engine/state.h"
#include "engine/weights.h"
#include "frontend/onnx/import.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

constexpr size_t most_variants = 32;
/// Each has its own weights. The two latest are kept whatever they take.
constexpr int64_t most_weight_bytes = int64_t{1} << 30;

bool has_value(const Datum& input, const Tensor& expected) {
  const Tensor given = copy_to(std::get<Tensor>(input), Device());
  return op::Literal{given} == op::Literal{expected};
}

/// Each is read when it is needed. The call that asks keeps refits out.
WeightSources sources_of(const Engine::State& state) {
  WeightSources sources(state.graph.other_names.fixed.begin(), state.graph.other_names.fixed.end());
  for (size_t weight = 0; weight < state.weights.size(); ++weight) {
    const WeightProgram::Origin& origin = state.store->program().origins[weight];
    const auto read = [&state, weight] { return state.store->read(weight, Device()); };
    sources.try_emplace(origin.name, origin.canonical, origin.shape, read);
  }
  return sources;
}

/// Lowering has to know of every weight, but it reads only those that might shape the graph.
TensorMap for_lowering(const WeightSources& sources) {
  TensorMap tensors;
  for (const auto& [name, source] : sources) {
    const Tensor hollow = Tensor::view(nullptr, source.dtype, source.shape);
    tensors[name] = onnx::may_shape_graph(hollow) ? source.get() : hollow;
  }
  return tensors;
}

}  // namespace

Variants::Variants(std::string model, const std::vector<TensorInfo>& inputs, bool is_general)
    : is_general_(is_general) {
  const auto bytes = std::make_shared<std::string>(std::move(model));
  model_ = onnx::parse_model(*bytes, bytes, {}, "the model");
  for (const TensorInfo& input : inputs) inputs_[input.name];
}

void Variants::run(const Engine::State& parent, std::span<const Datum> inputs,
                   const std::function<void(const Engine&)>& use) {
  for (const bool exact : {false, true}) {
    const std::optional<Engine> engine = find_or_build(parent, inputs, exact);
    if (!engine) continue;
    try {
      use(*engine);
      // The caller's `synchronize` does not reach it.
      return engine->synchronize();
    } catch (const SizeMismatch&) {
      if (exact) throw;
    }
  }
}

std::optional<Engine> Variants::find_or_build(const Engine::State& parent, std::span<const Datum> inputs,
                                              bool exact) {
  const std::string pattern = onnx::Importer::pattern(inputs, exact);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
    return variant.pattern == pattern && std::ranges::all_of(variant.guards, [&](const auto& guard) {
             return has_value(inputs[guard.first], guard.second);
           });
  });
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
    return found->engine;
  }
  variants_.push_front(build(parent, inputs, exact));
  variants_.front().pattern = pattern;
  if (variants_.front().engine) ++compiled_count_;
  size_t count = 0;
  size_t engines = 0;
  int64_t bytes = 0;
  variants_.remove_if([&](const Variant& variant) {
    if (variant.engine) bytes += variant.engine->report().weight_bytes;
    return ++count > most_variants || (variant.engine && ++engines > 2 && bytes > most_weight_bytes);
  });
  return variants_.front().engine;
}

Variants::Variant Variants::build(const Engine::State& parent, std::span<const Datum> inputs,
                                  bool exact) const {
  WeightSources sources = sources_of(parent);
  const TensorMap weights = for_lowering(sources);
  onnx::TensorReader reader(model_);
  const onnx::Importer importer(*model_, reader, weights, inputs_);
  std::optional<onnx::Imported> imported;
  try {
    // This comes first in any case, so that nothing is compiled for a call that the model does not take.
    imported = importer.for_call(inputs);
  } catch (const FormatError& error) {
    fail<InputError>("the inputs do not fit the model: {}", error.what());
  }
  if (!exact) imported = importer.for_calls_like(inputs);
  Variant variant;
  if (!imported) return variant;
  for (const size_t input : imported->read_inputs)
    variant.guards.emplace_back(input, copy_to(std::get<Tensor>(inputs[input]), Device()));
  CompileOptions options = parent.options;
  // Variants come and go, so the parent does not collect their kernels.
  options.kernels = nullptr;
  options.device = parent.target.device.device;
  // Not every graph of the model has every operator.
  std::erase_if(options.fallback_ops,
                [&](const std::string& name) { return !has_source(imported->graph, name); });
  std::erase_if(sources, [&](const auto& entry) { return !imported->weights.contains(entry.first); });
  variant.engine = compile_with_sources(imported->graph, sources, options);
  attach_generator(variant.engine->state(), parent.generator, options);
  return variant;
}

std::optional<Engine> Variants::latest() {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(variants_, [](const Variant& variant) { return variant.engine.has_value(); });
  return found == variants_.end() ? std::nullopt : found->engine;
}

void Variants::clear() {
  const std::lock_guard lock(mutex_);
  variants_.clear();
}

}  // namespace roost
