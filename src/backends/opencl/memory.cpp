#include "backends/opencl/memory.h"

#include <sys/mman.h>

#include <functional>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "core/fail.h"

namespace roost::opencl {
namespace {

struct Allocation {
  const Hardware* owner;
  Owned<cl_mem> buffer;
  int64_t bytes;
};

struct Allocations {
  std::shared_mutex mutex;
  /// The highest address first, so that `lower_bound` finds the range that an address may lie in.
  std::map<uintptr_t, Allocation, std::greater<>> by_start;
};

Allocations& allocations() {
  static auto* all = new Allocations();
  return *all;
}

}  // namespace

Owned<cl_mem> create_buffer(const Hardware& hardware, int64_t bytes) {
  return create(fmt::format("allocate {} bytes on {}", bytes, to_string(hardware.device)),
                api().clCreateBuffer, api().clReleaseMemObject, hardware.context.get(), CL_MEM_READ_WRITE,
                std::max<int64_t>(bytes, 1), nullptr);
}

std::shared_ptr<void> allocate(const Hardware& hardware, int64_t bytes) {
  Owned<cl_mem> buffer = create_buffer(hardware, bytes);
  // One byte more, so that the end of a buffer is never the start of the next.
  const size_t reserved = bytes + 1;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    fail<DeviceError>("there is no address space left for {} bytes on {}", bytes, to_string(hardware.device));
  std::shared_ptr<void> memory(start, [reserved](void* address) {
    const std::lock_guard lock(allocations().mutex);
    allocations().by_start.erase(reinterpret_cast<uintptr_t>(address));
    munmap(address, reserved);
  });
  const std::lock_guard lock(allocations().mutex);
  allocations().by_start.emplace(reinterpret_cast<uintptr_t>(start),
                                 Allocation{&hardware, std::move(buffer), bytes});
  return memory;
}

Location locate(const Hardware& hardware, const void* address, int64_t bytes) {
  if (address == nullptr && bytes == 0) return {};
  const auto position = reinterpret_cast<uintptr_t>(address);
  const std::shared_lock lock(allocations().mutex);
  const auto found = allocations().by_start.lower_bound(position);
  if (found == allocations().by_start.end() || position > found->first + found->second.bytes) {
    fail<DeviceError>("expected memory on {}, found an address that no OpenCL device has",
                      to_string(hardware.device));
  }
  const Allocation& allocation = found->second;
  const auto offset = static_cast<int64_t>(position - found->first);
  if (allocation.owner != &hardware) {
    fail<DeviceError>("expected memory on {}, found memory on {}", to_string(hardware.device),
                      to_string(allocation.owner->device));
  }
  if (bytes > allocation.bytes - offset) {
    fail<DeviceError>("expected {} bytes on {}, found only {}", bytes, to_string(hardware.device),
                      allocation.bytes - offset);
  }
  return {allocation.buffer.get(), offset};
}

void fill_with_zeros(const Hardware& hardware, Location location, int64_t bytes) {
  constexpr char zero = 0;
  check(api().clEnqueueFillBuffer(hardware.queue.get(), location.buffer, &zero, 1, location.offset, bytes, 0,
                                  nullptr, nullptr),
        "clear memory");
}

}  // namespace roost::opencl
