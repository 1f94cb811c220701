#pragma once

#include <map>
#include <optional>

#include "roost/engine.h"
#include "runtime/weight_store.h"

namespace roost {

/// What an adapter does to one weight. All of it is on the host, and belongs to the engine.
struct Adaptation {
  /// The canonical value without the adapter.
  Tensor base;
  /// Takes the base's place.
  std::optional<Tensor> replacement;
  /// Float32 [M, R] and [R, N], whose product, times `scale`, is added.
  std::optional<std::pair<Tensor, Tensor>> factors;
  double scale = 1;
};

/// By weight.
using Adaptations = std::map<size_t, Adaptation>;

/// Publishes new base weights, with the engine's adapter, if it has one, merged in. Needs State::refitting.
void refit_under_adapter(Engine::State& state, WeightStore::Changes changes);

}  // namespace roost
