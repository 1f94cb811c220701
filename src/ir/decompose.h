#pragma once

#include <vector>

#include "roost/graph_builder.h"

namespace roost {

/// Spells out a Norm, Softmax, Attention or unpacked MatMul or Conv node in simpler ones. This is the
/// definition of those operators, and what runs where a back end has no kernel for them. Attention and Conv
/// leave MatMul nodes.
Value decompose(GraphBuilder& builder, const Operator& op, const std::vector<Value>& inputs);

}  // namespace roost
