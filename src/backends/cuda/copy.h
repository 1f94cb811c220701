#pragma once

#include <cuda.h>

#include <memory>

#include "backends/cuda/function.h"
#include "roost/tensor.h"

namespace roost::cuda {

/// The kernel behind strided copies, not yet built. Executables build it, so that calls need not.
std::shared_ptr<Function> strided_copy_function(int architecture, int device);

/// As Backend::copy. Needs a DeviceScope.
void copy_tensor(const Tensor& to, const Tensor& from, int architecture, CUstream stream);

}  // namespace roost::cuda
