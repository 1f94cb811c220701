#pragma once

#include "target/backend.h"

namespace roost::cuda {

std::unique_ptr<Executable> compile_segment(const Segment& segment, std::span<const FactorPtr> symbols,
                                            const DeviceDescription& description,
                                            const CompileOptions& options);

}  // namespace roost::cuda
