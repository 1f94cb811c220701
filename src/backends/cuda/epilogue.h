#pragma once

#include <string>
#include <vector>

#include "target/kernel.h"

namespace roost::cuda {

/// Defines `Arguments` and `Epilogue`, which turns `width` neighbouring sums of a rank-2 product
/// into results: first `fetch(a, place)`, as early as suits, then `apply(a, place, sums, results)`.
std::string epilogue_code(const Formula& epilogue, const std::vector<Argument>& arguments,
                          const Shape& extents, size_t symbol_count);

/// Its `width`, which divides the columns.
int epilogue_width(const Formula& epilogue, const std::vector<Argument>& arguments, const Shape& extents);

/// The bytes that the epilogue loads for each sum, not counting what all rows share.
int64_t epilogue_load_bytes(const Formula& epilogue, const std::vector<Argument>& arguments);

}  // namespace roost::cuda
