#include "backends/opencl/api.h"

#include "core/fail.h"

namespace roost::opencl {
namespace {

std::string_view meaning(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case CL_INVALID_BUFFER_SIZE: return "that is more than the device allows in one buffer";
    case CL_INVALID_WORK_GROUP_SIZE: return "the work-group is too large for this kernel";
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    default: return "see CL/cl.h";
  }
}

}  // namespace

const Api& api() {
  static const auto* loaded = new Api();
  return *loaded;
}

void check(cl_int status, std::string_view action) {
  if (status != CL_SUCCESS)
    fail<DeviceError>("OpenCL failed to {}: error {} ({})", action, status, meaning(status));
}

}  // namespace roost::opencl
