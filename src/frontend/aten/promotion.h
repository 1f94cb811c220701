#pragma once

#include <span>

#include "frontend/aten/call.h"

namespace roost::aten {

/// As torch.result_type: tensors of rank 0, and after them Python's numbers, count only where they are of
/// a higher kind (bool, integer, float) than the other operands.
DType promote(std::span<const Item> operands);

}  // namespace roost::aten
