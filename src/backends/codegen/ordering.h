#pragma once

#include "backends/codegen/staging.h"

namespace roost::codegen {

/// A merge sort in which each element finds its own rank, so that no thread waits for another.
void stage_sort(const SortKernel& sort, Staging& staging);

/// Sorts the updates by target. Each element of the output then looks up its own and takes them in their
/// first order, which needs no atomic operation and gives the same bits in every call.
void stage_scatter(const ScatterKernel& scatter, Staging& staging);

}  // namespace roost::codegen
