#pragma once

#include "backends/cuda/selection.h"

namespace roost::cuda {

/// By family: the candidate with which the whole segment runs fastest on `frame`. Kernels overlap with their
/// neighbours, so what is best alone is often not best in the chain.
std::vector<size_t> tune(const Selection& selection, const BuildContext& context, const Frame& frame);

}  // namespace roost::cuda
