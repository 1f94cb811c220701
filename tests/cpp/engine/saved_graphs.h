#pragma once

#include "roost/roost.h"

namespace roost::testing {

/// What tests/engine_files/1-every-node.roost was saved from. It must stay as it is: whatever is added to the
/// graph later gets another function and another file.
Graph every_node_of_format_1();
TensorMap weights_of_format_1();

}  // namespace roost::testing
