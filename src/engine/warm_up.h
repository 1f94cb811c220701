#pragma once

#include "engine/state.h"

namespace roost {

/// Lets the back ends time their kernels at the optimal shape, then prepares that shape for the first call.
/// `weights` is by buffer.
void warm_up(Stage& stage, const std::vector<void*>& weights);

}  // namespace roost
