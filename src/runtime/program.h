#pragma once

#include <array>
#include <memory>
#include <vector>

#include "target/backend.h"
#include "target/plan.h"

namespace roost {

/// A context has one arena on the host and one on the program's device.
inline size_t arena_of(const Device& device) { return device.is_host() ? 0 : 1; }

/// Where the temporaries and the kernels' scratch memory lie at one shape.
struct MemoryLayout {
  /// By buffer.
  std::vector<int64_t> offsets;
  /// By arena.
  std::array<int64_t, 2> workspace_offset{};
  std::array<int64_t, 2> bytes{};
};

/// A plan with its segments compiled.
struct Program {
  Program(Plan compiled_plan, const Target& target, const CompileOptions& options);

  MemoryLayout lay_out(std::span<const int64_t> symbols) const;
  /// Throws InputError for what a kernel has reported.
  [[noreturn]] void raise(const Fault& fault, std::string_view preface) const;

  Plan plan;
  Device device;
  /// By step; null for a transfer.
  std::vector<std::unique_ptr<Executable>> executables;
};

}  // namespace roost
