#pragma once

#include "roost/graph_builder.h"

namespace roost {

/// Rewrites a convolution without groups so that its channels are a multiple of `alignment`. Where they are
/// few, neighbouring pixels join them first, so that most of what the kernel reads is not padding.
void align_channels(GraphBuilder& builder, op::Conv& conv, Value& x, Value& weights, int64_t alignment);

}  // namespace roost
