#pragma once

#include "engine/state.h"

namespace roost {

/// Stores the changes, all or none, while calls go on. If that completes the engine's weights, it also makes
/// the engine ready to run. It takes no notice of adapters, and needs State::refitting unless the engine is
/// new.
void publish(Engine::State& state, const WeightStore::Changes& changes);

/// Throws WeightError, which names them, unless the engine has all its weights.
void check_complete(const Engine::State& state);

}  // namespace roost
