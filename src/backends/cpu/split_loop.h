#pragma once

#include <vector>

#include "target/kernel.h"

namespace roost::cpu {

/// Kernels that together do what `kernel` does, with offsets simple enough for plain loads in place of
/// gathers. An axis is cut where a concatenation changes parts, and split where a reshape divides its index.
std::vector<LoopKernel> split_loop(const LoopKernel& kernel);

}  // namespace roost::cpu
