#pragma once

#include "backends/cuda/candidates.h"

namespace roost::cuda {

/// Whether kernels/hopper_product.cuh can run the product.

bool suits_hopper_product(const ProductKernel& product, const CandidateBuilder& builder);
std::vector<Candidate> hopper_product_candidates(const ProductKernel& product, CandidateBuilder builder);

}  // namespace roost::cuda
