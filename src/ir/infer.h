#pragma once

#include <span>

#include "roost/graph.h"

namespace roost {

/// The type of `op` applied to `inputs`; a node without operands lives on `device`.
/// Throws FormatError if the operands do not fit.
Type infer_type(const Operator& op, std::span<const Value> inputs, const Device& device);

}  // namespace roost
