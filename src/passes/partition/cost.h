#pragma once

#include <span>

#include "roost/graph.h"

/// Rough times in whole nanoseconds, at the shape that `symbols` give.
namespace roost {

/// Of copying the node's value between two devices and waiting for it.
double copy_cost(const Node& node, std::span<const int64_t> symbols);
/// What is lost by computing the node away from the target. Never zero, so only saved copies move a node.
double fallback_cost(const Node& node, std::span<const int64_t> symbols);

}  // namespace roost
