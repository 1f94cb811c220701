#include "backends/cuda/driver.h"

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/fail.h"

namespace roost::cuda {
namespace {

void check_with(const Driver& api, CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "unknown error";
  api.cuGetErrorString(result, &reason);
  fail<DeviceError>("CUDA failed to {}: {} ({})", action, reason != nullptr ? reason : "unknown error",
                    static_cast<int>(result));
}

/// Retained for the life of the process, as the CUDA runtime's own is.
CUcontext primary_context(int device) {
  static std::array<std::atomic<CUcontext>, 256> contexts;
  if (device < 0 || device >= std::ssize(contexts)) fail<DeviceError>("there is no device cuda:{}", device);
  CUcontext context = contexts[device].load(std::memory_order_acquire);
  if (context == nullptr) {
    CUdevice handle = 0;
    check(driver().cuDeviceGet(&handle, device), fmt::format("find cuda:{}", device));
    check(driver().cuDevicePrimaryCtxRetain(&context, handle), fmt::format("open cuda:{}", device));
    contexts[device].store(context, std::memory_order_release);
  }
  return context;
}

}  // namespace

std::string Driver::file() {
  const char* stand_in = std::getenv("ROOST_CUDA_DRIVER");
  return stand_in != nullptr ? stand_in : "libcuda.so.1";
}

const Driver& driver() {
  // Never destroyed, for engines that outlive static destructors.
  static const Driver* const started = [] {
    auto api = std::make_unique<Driver>();
    check_with(*api, api->cuInit(0), "start");
    return api.release();
  }();
  return *started;
}

void check(CUresult result, std::string_view action) { check_with(driver(), result, action); }

DeviceScope::DeviceScope(int device) {
  CUcontext wanted = primary_context(device);
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "read the current context");
  if (current != wanted) {
    check(driver().cuCtxPushCurrent(wanted), "switch context");
    pushed_ = true;
  }
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

DeviceScope::~DeviceScope() {
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

std::shared_ptr<CUstream_st> make_stream(int device) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return own(device, stream, driver().cuStreamDestroy);
}

std::shared_ptr<CUevent_st> make_event(int device, unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return own(device, event, driver().cuEventDestroy);
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "query the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace roost::cuda
