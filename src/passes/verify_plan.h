#pragma once

#include "target/backend.h"
#include "target/plan.h"

namespace roost {

/// Throws DeviceError if a buffer lies on a device that `target` does not have, or a step other than a
/// transfer touches a buffer on another device than its own.
void verify_placement(const Plan& plan, const Target& target);

}  // namespace roost
