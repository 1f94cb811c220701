#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>

#include "core/shared_library.h"

namespace roost::opencl {

struct Api {
  SharedLibrary library{
      "libOpenCL.so.1",
      "install an OpenCL loader (on Debian or Ubuntu, ocl-icd-libopencl1) and your device's driver"};
  ROOST_IMPORT(clGetPlatformIDs);
  ROOST_IMPORT(clGetDeviceIDs);
  ROOST_IMPORT(clGetDeviceInfo);
  ROOST_IMPORT(clCreateContext);
  ROOST_IMPORT(clReleaseContext);
  ROOST_IMPORT(clCreateCommandQueue);
  ROOST_IMPORT(clReleaseCommandQueue);
  ROOST_IMPORT(clFlush);
  ROOST_IMPORT(clFinish);
  ROOST_IMPORT(clCreateBuffer);
  ROOST_IMPORT(clReleaseMemObject);
  ROOST_IMPORT(clEnqueueReadBuffer);
  ROOST_IMPORT(clEnqueueWriteBuffer);
  ROOST_IMPORT(clEnqueueCopyBuffer);
  ROOST_IMPORT(clEnqueueFillBuffer);
  ROOST_IMPORT(clCreateProgramWithSource);
  ROOST_IMPORT(clCreateProgramWithBinary);
  ROOST_IMPORT(clBuildProgram);
  ROOST_IMPORT(clGetProgramInfo);
  ROOST_IMPORT(clGetProgramBuildInfo);
  ROOST_IMPORT(clReleaseProgram);
  ROOST_IMPORT(clCreateKernel);
  ROOST_IMPORT(clSetKernelArg);
  ROOST_IMPORT(clReleaseKernel);
  ROOST_IMPORT(clEnqueueNDRangeKernel);
  ROOST_IMPORT(clEnqueueMarkerWithWaitList);
  ROOST_IMPORT(clWaitForEvents);
  ROOST_IMPORT(clReleaseEvent);
};

/// Throws DeviceError if there is no loader.
const Api& api();

/// Throws DeviceError unless `status` is success. `action` completes "OpenCL failed to".
void check(cl_int status, std::string_view action);

/// Shared ownership of a handle such as cl_mem.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls one of the clCreate functions, which end in a parameter for their status.
template <class Create, class Handle, class... Parameters>
Owned<Handle> create(std::string_view action, Create make, cl_int (*release)(Handle),
                     Parameters... parameters) {
  cl_int status = CL_SUCCESS;
  Handle handle = make(parameters..., &status);
  check(status, action);
  return {handle, release};
}

}  // namespace roost::opencl
