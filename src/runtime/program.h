#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "target/backend.h"
#include "target/plan.h"

namespace roost {

/// For the host, the program's device, and a fallback device other than the host.
template <class T>
using ByArena = std::array<T, 3>;

/// Where the temporaries and the kernels' scratch memory lie at one shape.
struct MemoryLayout {
  /// By buffer.
  std::vector<int64_t> offsets;
  ByArena<int64_t> workspace_offset{};
  ByArena<int64_t> bytes{};
};

/// A plan with its segments compiled.
struct Program {
  Program(Plan compiled_plan, const Target& target, const CompileOptions& options);
  /// Compiles nothing, so the program can only be inspected.
  Program(Plan uncompiled_plan, const Target& target);

  size_t arena_of(const Device& which) const {
    if (which.is_host()) return 0;
    return which == device ? 1 : 2;
  }
  /// Throws InputError if the kernels need more scratch memory at this shape than they are allowed.
  MemoryLayout lay_out(std::span<const int64_t> symbols) const;
  /// Throws InputError for what a kernel has reported.
  [[noreturn]] void raise(const Fault& fault, std::string_view preface) const;

  Plan plan;
  Device device;
  Device fallback_device;
  std::optional<int64_t> workspace_limit;
  /// By step; null for a transfer.
  std::vector<std::unique_ptr<Executable>> executables;
  /// Queues the filling of a Seed buffer. Empty if there is none.
  std::function<void(const Tensor&, Stream)> draw_seed;
};

}  // namespace roost
