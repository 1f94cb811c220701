#pragma once

#include <set>
#include <span>

#include "roost/graph.h"

namespace roost {

bool holds(const Requirement& requirement, std::span<const int64_t> symbols);

/// Their ids.
std::set<int> symbols_in(const Size& size);

}  // namespace roost
