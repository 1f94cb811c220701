#pragma once

#include <cstdint>

#include "backends/opencl/hardware.h"

// An OpenCL buffer has no address, but tensors and arenas need one. So each buffer is given a range of the
// host's address space that has no memory behind it: a pointer into the range means an offset into the
// buffer, and cannot be taken for host memory or for another device's.
namespace roost::opencl {

struct Location {
  cl_mem buffer = nullptr;
  int64_t offset = 0;
};

Owned<cl_mem> create_buffer(const Hardware& hardware, int64_t bytes);
std::shared_ptr<void> allocate(const Hardware& hardware, int64_t bytes);

/// Throws DeviceError unless the `bytes` at `address` lie in one of this device's allocations. No bytes at
/// the null address are the null buffer.
Location locate(const Hardware& hardware, const void* address, int64_t bytes);

/// Queues the work.
void fill_with_zeros(const Hardware& hardware, Location location, int64_t bytes);

}  // namespace roost::opencl
