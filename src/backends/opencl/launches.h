#pragma once

#include <string>
#include <variant>
#include <vector>

#include "backends/codegen/library_product.h"
#include "backends/opencl/hardware.h"

namespace roost::opencl {

/// A launch of a generated kernel.
struct LoopLaunch {
  /// A position in Launches::kernel_names.
  size_t kernel = 0;
  Size groups;
  int threads = 0;
  std::vector<Argument> arguments;
  std::vector<codegen::Address> addresses;
};

/// All that a segment queues, in order, and the source of the one program that has its kernels.
struct Launches {
  std::vector<std::variant<LoopLaunch, codegen::LibraryProduct>> steps;
  /// One for each of the segment's kernels, which use the workspace in turn.
  std::vector<Size> workspace_bytes;
  std::string source;
  std::vector<std::string> kernel_names;
};

/// `optimal` has a value for each symbol.
Launches plan_launches(const Segment& segment, std::span<const int64_t> optimal, const Hardware& hardware);

}  // namespace roost::opencl
