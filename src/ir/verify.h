#pragma once

#include "roost/graph.h"

namespace roost {

/// Throws FormatError unless every node's operands come before it and give it the type that it has.
void verify(const Graph& graph);

/// Throws DeviceError unless every value is on a real device and only Transfer nodes read across devices.
void verify_placement(const Graph& graph);

}  // namespace roost
