#pragma once

#include "target/plan.h"

namespace roost {

/// Lays the temporaries out so that two share memory only if their lives do not overlap.
std::vector<ArenaSlot> plan_memory(const Plan& plan);

}  // namespace roost
