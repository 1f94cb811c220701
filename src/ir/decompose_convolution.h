#pragma once

#include <vector>

#include "roost/graph_builder.h"

namespace roost {

/// What `decompose` gives for an unpacked Conv. It may leave a MatMul node.
Value decompose_convolution(GraphBuilder& builder, const op::Conv& conv, const std::vector<Value>& inputs);

}  // namespace roost
