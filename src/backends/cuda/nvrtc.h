#pragma once

#include <string>

#include "core/disk_cache.h"

namespace roost::cuda {

/// Identifies all that the machine code depends on: source, headers, flags, architecture and NVRTC's version.
std::string compilation_key(const std::string& source, int architecture);

/// Machine code for compute capability `architecture`, such as 90. Needs no GPU.
std::string compile_to_cubin(const std::string& source, int architecture, const DiskCache& cache);

}  // namespace roost::cuda
