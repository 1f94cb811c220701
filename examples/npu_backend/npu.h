#pragma once

#include <cstdint>

#include "target/backend.h"

/// A simulated accelerator with two devices, memory of its own, and a few operators on float32.
namespace npu {

std::unique_ptr<roost::Backend> make_backend(std::string kind);

/// Null for an operation that the device lacks. One with a single operand ignores the second.
using Operation = float (*)(float, float);
Operation operation_for(roost::MapOp op);

void run_loop(const roost::Kernel& kernel, const roost::Frame& frame);

/// Turns a host address into the device's and back. The host would fault on the device's, as on a real one.
inline void* other_side(void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 55));
}

/// Steps through a row-major space. False once it has come round to the start.
inline bool step_on(std::span<int64_t> position, std::span<const int64_t> extents) {
  for (size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < extents[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

}  // namespace npu
