#pragma once

#include "backends/opencl/hardware.h"
#include "target/backend.h"

namespace roost::opencl {

std::unique_ptr<Executable> compile_segment(const Segment& segment, std::span<const FactorPtr> symbols,
                                            const Hardware& hardware, const CompileOptions& options);

}  // namespace roost::opencl
