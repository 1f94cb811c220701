#pragma once

#include <set>
#include <string>
#include <vector>

#include "frontend/aten/program.h"

namespace roost::pt2 {

/// The operators that the table lacks, and the in-place ones whose writes may be seen other than through
/// their results. Without schemas this errs on the side of naming one.
std::vector<std::string> needing_pytorch(const aten::Body& body);

/// Drops the operations that neither the results nor the assertions need. Gives the names that are read.
std::set<std::string> remove_dead(aten::Body& body);

}  // namespace roost::pt2
