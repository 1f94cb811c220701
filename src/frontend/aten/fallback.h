#pragma once

#include <span>
#include <string_view>

#include "roost/graph.h"

namespace roost::aten {

/// The bytes in an element of a dtype that only PyTorch computes with, such as "complex64". Zero for any
/// other.
int64_t foreign_element_bytes(std::string_view dtype);

/// How an engine holds a result of PyTorch's.
op::CallResult held_result(const std::string& dtype, Shape shape);

/// The operands that a PyTorch operator indexes with, and that its CUDA kernels abort on when out of range.
std::vector<op::CallIndex> index_operands(const op::Call& call, std::span<const Value> operands);

}  // namespace roost::aten
