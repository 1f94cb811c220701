#pragma once

#include <optional>
#include <span>

#include "roost/operators.h"

namespace roost {

/// What a Map gives for constant operands of `dtype`. Gives nothing where that is best left to a kernel.
std::optional<Scalar> fold(const op::Map& map, DType dtype, std::span<const Scalar> operands);

}  // namespace roost
