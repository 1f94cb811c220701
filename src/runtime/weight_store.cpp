#include "runtime/weight_store.h"

#include "core/overloaded.h"
#include "runtime/dispatcher.h"

namespace roost {
namespace {

ByArena<int64_t> bytes_by_arena(const Program& program) {
  ByArena<int64_t> bytes{};
  for (const Buffer& buffer : program.plan.buffers) {
    if (buffer.role == BufferRole::Weight)
      bytes[program.arena_of(buffer.device)] += slot_bytes(buffer.bytes({}));
  }
  return bytes;
}

std::vector<Tensor> sources_of(const WeightRecipe& recipe, const TensorMap& weights) {
  std::vector<Tensor> sources;
  for (const auto& source : recipe.sources) {
    sources.push_back(std::visit(Overloaded{[&](const std::string& name) { return weights.at(name); },
                                            [](const Tensor& literal) { return literal; }},
                                 source));
  }
  return sources;
}

}  // namespace

int64_t WeightStore::bytes_needed(const Program& program) {
  const auto [on_host, on_device, on_fallback_device] = bytes_by_arena(program);
  return on_host + on_device + on_fallback_device;
}

WeightStore::WeightStore(const Program& program) : addresses_(program.plan.buffers.size()) {
  const ByArena<int64_t> totals = bytes_by_arena(program);
  ByArena<int64_t> used{};
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const Buffer& buffer = program.plan.buffers[i];
    if (buffer.role != BufferRole::Weight) continue;
    const size_t arena = program.arena_of(buffer.device);
    if (!memory_[arena]) memory_[arena] = backend_for(buffer.device).allocate(buffer.device, totals[arena]);
    by_name_[buffer.name] = addresses_[i] = static_cast<char*>(memory_[arena].get()) + used[arena];
    used[arena] += slot_bytes(buffer.bytes({}));
  }
}

void WeightStore::fill(const RecipeGroup& group, const TensorMap& weights) const {
  const Type& type = group.recipes.front()->graph.outputs[0].value->type;
  std::optional<Dispatcher> dispatcher;
  if (group.program) dispatcher.emplace(*group.program, std::vector<void*>());
  for (const WeightRecipe* recipe : group.recipes) {
    const Tensor result =
        Tensor::view(by_name_.at(recipe->name), type.dtype, evaluate(type.shape, {}), type.device);
    const std::vector<Tensor> sources = sources_of(*recipe, weights);
    if (dispatcher) {
      dispatcher->run(
          sources, [&](size_t, const Extents&) { return result; }, Stream{});
    } else {
      copy_tensor(result, sources[0], {type.device, {}});
    }
  }
  if (dispatcher) dispatcher->synchronize();
  drain(type.device, {});
}

}  // namespace roost
