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

}  // namespace roost::codegen
