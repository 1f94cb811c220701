#include "backends/opencl/hardware.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "core/fail.h"

namespace roost::opencl {
namespace {

/// Asks a query for its length, then for its items. A query that fails has none.
template <class Item, class Query>
std::vector<Item> list(Query query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  check(query(count, items.data(), nullptr), "list the devices");
  return items;
}

const std::vector<cl_device_id>& device_ids() {
  static const std::vector<cl_device_id> ids = [] {
    std::vector<cl_device_id> all;
    for (cl_platform_id platform : list<cl_platform_id>(api().clGetPlatformIDs)) {
      const auto own = list<cl_device_id>(
          [&](auto... rest) { return api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...); });
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }();
  return ids;
}

template <class Item>
std::vector<Item> property(cl_device_id id, cl_device_info which) {
  size_t bytes = 0;
  check(api().clGetDeviceInfo(id, which, 0, nullptr, &bytes), "describe the device");
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an item may be a handle
  std::vector<Item> items(bytes / sizeof(Item));
  check(api().clGetDeviceInfo(id, which, bytes, items.data(), nullptr), "describe the device");
  return items;
}

std::string text(cl_device_id id, cl_device_info which) { return property<char>(id, which).data(); }

int most_threads(cl_device_id id) {
  // A kernel that needs many registers may not get the device's largest work-group.
  constexpr size_t safe_for_any_kernel = 256;
  // Two slots for each work-item, in kernels/rows.cl.
  constexpr size_t local_bytes_each = 16;
  return static_cast<int>(
      std::bit_floor(std::min({safe_for_any_kernel, property<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)[0],
                               property<size_t>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0],
                               property<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE)[0] / local_bytes_each})));
}

Hardware open(const Device& device) {
  const int count = count_devices();
  if (count == 0)
    fail<DeviceError>("no OpenCL driver shows a device: install your GPU's, or PoCL for the CPU");
  if (device.index() < 0 || device.index() >= count)
    fail<DeviceError>("this machine has {} OpenCL device{}", count, count == 1 ? "" : "s");
  cl_device_id id = device_ids()[device.index()];
  const std::string version = text(id, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1"))
    fail<DeviceError>("it has {}, and Roost needs OpenCL 1.2 or later", version);

  const std::array<cl_context_properties, 3> platform{
      CL_CONTEXT_PLATFORM, property<cl_context_properties>(id, CL_DEVICE_PLATFORM)[0], 0};
  const Owned<cl_context> context = create("create a context", api().clCreateContext, api().clReleaseContext,
                                           platform.data(), 1, &id, nullptr, nullptr);
  const cl_device_fp_config floats = property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG)[0];
  return {.device = device,
          .id = id,
          .name = text(id, CL_DEVICE_NAME),
          .version = version + ", driver " + text(id, CL_DRIVER_VERSION),
          .processors = static_cast<int>(property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)[0]),
          .most_threads = most_threads(id),
          .most_parameter_bytes = property<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE)[0],
          .has_float64 = text(id, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos,
          .rounds_division = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
          .context = context,
          .queue = create("create a queue", api().clCreateCommandQueue, api().clReleaseCommandQueue,
                          context.get(), id, 0)};
}

}  // namespace

int count_devices() { return static_cast<int>(device_ids().size()); }

const Hardware& hardware(const Device& device) {
  static std::mutex mutex;
  // Never destroyed: engines may outlive this library's static destructors.
  static auto* opened = new std::map<int, Hardware>();
  const std::lock_guard lock(mutex);
  if (const auto found = opened->find(device.index()); found != opened->end()) return found->second;
  try {
    return opened->emplace(device.index(), open(device)).first->second;
  } catch (const DeviceError& error) {
    fail<DeviceError>("the device {} is not available: {}", to_string(device), error.what());
  }
}

cl_command_queue queue_for(const Hardware& hardware, Stream stream) {
  if (stream.handle != nullptr)
    fail<InputError>("{} has only its default stream, but another was given", to_string(hardware.device));
  return hardware.queue.get();
}

}  // namespace roost::opencl
