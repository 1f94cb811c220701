#pragma once

#include "target/kernel.h"

namespace roost {

/// Drops axes of size 1 and joins neighbours that every offset walks as one, to make rows long.
void merge_axes(LoopKernel& loop);

}  // namespace roost
