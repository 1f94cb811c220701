#pragma once

#include "engine/state.h"

namespace roost {

/// Lets the back ends time their kernels at the optimal shape, then prepares that shape for the first call.
void warm_up(Stage& stage);

}  // namespace roost
