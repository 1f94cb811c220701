#pragma once

#include <string>

#include "core/disk_cache.h"

namespace roost::cuda {

/// Identifies what the machine code does: source, headers, flags and architecture. It needs no NVRTC, so an
/// engine file's kernels serve where that is another version.
std::string compilation_key(const std::string& source, int architecture);

/// The key in the disk cache for what depends on `key` and on NVRTC's version.
std::string with_compiler(const std::string& key);

/// Machine code for compute capability `architecture`, such as 90. Needs no GPU.
std::string compile_to_cubin(const std::string& source, int architecture, const DiskCache& cache);

}  // namespace roost::cuda
