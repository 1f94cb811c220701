#pragma once

#include "target/kernel.h"

namespace roost::cpu {

/// An equal kernel whose last axis is split where offsets divide its index, as they do behind a reshape.
/// The divisions are then done once a row or not at all, and gathers become plain loads.
LoopKernel split_last_axis(LoopKernel kernel);

}  // namespace roost::cpu
