#pragma once

#include "target/backend.h"
#include "target/plan.h"

namespace roost {

/// Runs the segment's calls in their framework, or by their registered kernels.
std::unique_ptr<Executable> compile_calls(const CallSegment& segment, const Plan& plan);

}  // namespace roost
