#pragma once

#include <span>
#include <string>

#include "backends/codegen/dialect.h"
#include "backends/codegen/staging.h"

namespace roost::codegen {

/// The source of a kernel named KERNEL_NAME, and how to launch it. In CUDA it takes one `Arguments`. In
/// OpenCL it takes a buffer and a byte offset for each argument, then the symbols.
struct LoopCode {
  std::string source;
  Size blocks;
  int threads = 0;
  /// Whether it reduces or scans.
  bool folds = false;
};

/// `optimal` has a value for each symbol.
LoopCode generate_loop(const LoopKernel& loop, std::span<const Argument> arguments,
                       std::span<const int64_t> optimal, const Dialect& dialect = {});

/// The kernel takes only the routine's own of the `arguments`.
LoopCode generate_routine(const Routine& routine, std::span<const Argument> arguments, size_t symbol_count,
                          const Dialect& dialect = {});

}  // namespace roost::codegen
