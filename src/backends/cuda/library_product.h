#pragma once

#include "backends/cuda/candidates.h"

namespace roost::cuda {

/// Any product, through cuBLASLt, with its epilogue as a kernel of its own.
void add_library_product(const ProductKernel& product, CandidateBuilder& builder);

}  // namespace roost::cuda
