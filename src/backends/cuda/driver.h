#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <string_view>

#include "backends/cuda/library.h"

namespace roost::cuda {

struct Driver {
  /// libcuda.so.1, unless ROOST_CUDA_DRIVER names a stand-in for it.
  static std::string file();

  Library library{file(), "install NVIDIA's driver, release 580 or later"};
  ROOST_IMPORT(cuInit);
  ROOST_IMPORT(cuGetErrorString);
  ROOST_IMPORT(cuDeviceGet);
  ROOST_IMPORT(cuDeviceGetCount);
  ROOST_IMPORT(cuDeviceGetName);
  ROOST_IMPORT(cuDeviceGetAttribute);
  ROOST_IMPORT(cuDevicePrimaryCtxRetain);
  ROOST_IMPORT(cuCtxGetCurrent);
  ROOST_IMPORT(cuCtxGetDevice);
  ROOST_IMPORT(cuCtxPushCurrent);
  ROOST_IMPORT(cuCtxPopCurrent);
  ROOST_IMPORT(cuMemAlloc);
  ROOST_IMPORT(cuMemFree);
  ROOST_IMPORT(cuMemHostAlloc);
  ROOST_IMPORT(cuMemFreeHost);
  ROOST_IMPORT(cuMemcpyAsync);
  ROOST_IMPORT(cuMemsetD8Async);
  ROOST_IMPORT(cuModuleLoadData);
  ROOST_IMPORT(cuModuleUnload);
  ROOST_IMPORT(cuModuleGetFunction);
  ROOST_IMPORT(cuFuncSetAttribute);
  ROOST_IMPORT(cuLaunchKernelEx);
  ROOST_IMPORT(cuTensorMapEncodeTiled);
  ROOST_IMPORT(cuTensorMapEncodeIm2col);
  ROOST_IMPORT(cuStreamCreate);
  ROOST_IMPORT(cuStreamDestroy);
  ROOST_IMPORT(cuStreamSynchronize);
  ROOST_IMPORT(cuStreamWaitEvent);
  ROOST_IMPORT(cuStreamIsCapturing);
  ROOST_IMPORT(cuStreamBeginCapture);
  ROOST_IMPORT(cuStreamEndCapture);
  ROOST_IMPORT(cuStreamGetCaptureInfo);
  ROOST_IMPORT(cuThreadExchangeStreamCaptureMode);
  ROOST_IMPORT(cuEventCreate);
  ROOST_IMPORT(cuEventDestroy);
  ROOST_IMPORT(cuEventRecord);
  ROOST_IMPORT(cuEventSynchronize);
  ROOST_IMPORT(cuEventElapsedTime);
  ROOST_IMPORT(cuGraphDestroy);
  ROOST_IMPORT(cuGraphInstantiateWithFlags);
  ROOST_IMPORT(cuGraphExecDestroy);
  ROOST_IMPORT(cuGraphExecKernelNodeSetParams);
  ROOST_IMPORT(cuGraphLaunch);
};

/// Throws DeviceError if there is no driver or it does not start.
const Driver& driver();

/// Throws DeviceError unless `result` is success. `action` completes "CUDA failed to".
void check(CUresult result, std::string_view action);

/// For as long as it lives, a device's primary context is current on this thread, and allocating or freeing
/// does not break a capture that the caller has under way. Then all is as it was.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Owns a driver object of `device`. Failing to release one is ignored: the driver may have shut down.
template <class Object, class Release>
std::shared_ptr<Object> own(int device, Object* object, Release release) {
  return {object, [device, release](Object* owned) {
            try {
              const DeviceScope scope(device);
              release(owned);
            } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
            }
          }};
}

/// These need a DeviceScope.
std::shared_ptr<CUstream_st> make_stream(int device);
std::shared_ptr<CUevent_st> make_event(int device, unsigned flags);
bool is_capturing(CUstream stream);

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace roost::cuda
