#pragma once

#include <span>
#include <string>

#include "target/kernel.h"

namespace roost::codegen {

/// The source of a kernel named KERNEL_NAME that takes one `Arguments`, and how to launch it.
struct LoopCode {
  std::string source;
  Size blocks;
  int threads = 0;
  /// Whether it reduces or scans.
  bool folds = false;
};

/// `optimal` has a value for each symbol.
LoopCode generate_loop(const LoopKernel& loop, std::span<const Argument> arguments,
                       std::span<const int64_t> optimal);

/// Defines `Arguments` and `Epilogue`, which takes `width` neighbouring sums of a rank-2 product to memory:
/// first `fetch(a, row, column, active)`, as early as suits, then `apply(a, row, column, active, sums)`.
std::string generate_epilogue(const Formula& epilogue, std::span<const Argument> arguments,
                              const Shape& extents, size_t symbol_count);

}  // namespace roost::codegen
