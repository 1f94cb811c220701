#pragma once

#include <string_view>
#include <vector>

#include "roost/graph_builder.h"

namespace roost::frontend {

/// As NumPy's einsum, for operands of one dtype. They are contracted from left to right, by matrix products.
Value einsum(GraphBuilder& builder, std::string_view equation, const std::vector<Value>& operands);

}  // namespace roost::frontend
