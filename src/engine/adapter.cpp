// Merging an adapter into an engine's weights.
#include "engine/adapter.h"

#include <mutex>

#include "core/fail.h"
#include "engine/lora.h"
#include "engine/refit.h"
#include "roost/graph_builder.h"
#include "runtime/conversion.h"

namespace roost {
namespace {

/// Adds scaled products on the host, with one small engine for each kind of layer.
class Merger {
 public:
  explicit Merger(int threads) : threads_(threads) {}

  Tensor merge(const Adaptation& adaptation) {
    Tensor start = adaptation.replacement.value_or(adaptation.base);
    if (!adaptation.factors) return start;
    const auto& [left, right] = *adaptation.factors;
    const Tensor matrix = start.viewed_as(start.dtype(), {left.shape()[0], right.shape()[1]});
    const Scalar scale = adaptation.scale;
    const Engine engine = engine_for(matrix, left.shape()[1]);
    const Tensor sum = engine
                           .run({{"start", matrix},
                                 {"left", left},
                                 {"right", right},
                                 {"scale", Tensor::of(DType::Float32, {}, {&scale, 1})}})
                           .at("sum");
    return sum.viewed_as(sum.dtype(), start.shape());
  }

  /// It is merged when it is read. `adaptation` must last until then.
  WeightSource lazily(const Adaptation& adaptation) {
    const Tensor& start = adaptation.replacement ? *adaptation.replacement : adaptation.base;
    if (!adaptation.factors) return start;
    return {arithmetic_type(start.dtype()), start.shape(), [this, &adaptation] { return merge(adaptation); }};
  }

 private:
  Engine engine_for(const Tensor& matrix, int64_t rank) {
    const int64_t rows = matrix.shape()[0];
    const int64_t columns = matrix.shape()[1];
    const std::lock_guard lock(mutex_);
    const Extents key{static_cast<int64_t>(matrix.dtype()), rows, columns, rank};
    if (const auto known = engines_.find(key); known != engines_.end()) return known->second;
    GraphBuilder builder;
    const DType dtype = arithmetic_type(matrix.dtype());
    const Value start = builder.cast(builder.input("start", matrix.dtype(), {rows, columns}), dtype);
    const Value left = builder.input("left", DType::Float32, {rows, rank});
    const Value right = builder.input("right", DType::Float32, {rank, columns});
    const Value change =
        builder.map(MapOp::Mul, {builder.matmul(left, right), builder.input("scale", DType::Float32, {})});
    builder.output("sum", builder.map(MapOp::Add, {start, builder.cast(change, dtype)}));
    const CompileOptions options{.device = Device(), .threads = threads_, .cache = false};
    return engines_.emplace(key, compile(std::move(builder).finish(), {}, options)).first->second;
  }

  int threads_;
  std::mutex mutex_;
  std::map<Extents, Engine> engines_;
};

/// Publishes `changes` and the adaptations, which take precedence.
void publish_adapted(Engine::State& state, WeightStore::Changes changes, const Adaptations& adaptations) {
  Merger merger(state.target.host.processors);
  std::map<size_t, WeightSource> merged;
  for (const auto& [weight, adaptation] : adaptations)
    changes[weight] = &(merged[weight] = merger.lazily(adaptation));
  publish(state, changes);
}

Tensor canonical_copy(const WeightSource& source, const WeightProgram::Origin& origin, int threads) {
  const Converted copy = converted(copy_to(source.get(), Device()), origin.canonical, threads);
  if (source.confirm) source.confirm();
  if (copy.has_overflowed) fail_overflow(origin, origin.canonical);
  return copy.tensor;
}

}  // namespace

void refit_under_adapter(Engine::State& state, WeightStore::Changes changes) {
  if (state.adaptations.empty()) return publish(state, changes);
  Adaptations rebased;
  for (const auto& [weight, adaptation] : state.adaptations) {
    if (changes[weight] == nullptr) continue;
    (rebased[weight] = adaptation).base = canonical_copy(
        *changes[weight], state.store->program().origins[weight], state.target.host.processors);
  }
  publish_adapted(state, std::move(changes), rebased);
  for (auto& [weight, adaptation] : rebased) state.adaptations[weight] = std::move(adaptation);
}

void Engine::set_adapter(const Adapter& adapter, double scale) const {
  Adaptations next = read_adaptations(state_->graph, *state_->names, adapter, scale);
  const std::lock_guard lock(state_->refitting);
  check_complete(*state_);
  Adaptations& current = state_->adaptations;
  for (auto& [weight, adaptation] : next) {
    const auto known = current.find(weight);
    adaptation.base = known != current.end() ? known->second.base : state_->store->read(weight, Device());
  }
  Adaptations changed = next;
  for (const auto& [weight, adaptation] : current)
    changed.emplace(weight, Adaptation{adaptation.base, {}, {}});
  publish_adapted(*state_, WeightStore::Changes(state_->names->weights().size()), changed);
  current = std::move(next);
}

}  // namespace roost
