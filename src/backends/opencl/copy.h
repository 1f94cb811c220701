#pragma once

#include "backends/opencl/hardware.h"
#include "core/disk_cache.h"
#include "roost/tensor.h"

namespace roost::opencl {

/// Compiles the kernel for strided copies ahead of its first use.
void prepare_copies(const Hardware& hardware, const DiskCache& cache);

/// Backend::copy.
void copy_tensor(const Hardware& hardware, const Tensor& to, const Tensor& from, cl_command_queue queue);

}  // namespace roost::opencl
