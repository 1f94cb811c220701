#pragma once

#include "backends/cuda/candidates.h"

namespace roost::cuda {

/// Whether kernels/attention.cuh can run heads of these sizes.
bool suits_attention_kernel(DType dtype, const Size& head_size, const Size& value_size);
std::vector<Candidate> attention_candidates(const AttentionKernel& attention, CandidateBuilder builder);

}  // namespace roost::cuda
