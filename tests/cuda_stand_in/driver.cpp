// The driver's functions that Roost calls. See stand_in.h.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "kernel_parameters.h"
#include "ledger.h"
#include "stand_in.h"

#define TEXT(name) #name
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(real_driver(), TEXT(name)))
#define FORWARD(name, ...) (stand_in_has_gpu() ? REAL(name)(__VA_ARGS__) : CUDA_SUCCESS)
/// Returns from the caller unless a device is current and owns each of these, or nobody does.
#define REQUIRE_CURRENT(...) \
  if (const CUresult verdict = check_owners(__func__, {__VA_ARGS__}); verdict != CUDA_SUCCESS) return verdict

namespace {

constexpr int device_count = 8;

/// A handle or an address.
struct Word {
  Word(const void* handle) : bits(reinterpret_cast<uintptr_t>(handle)) {}
  Word(CUdeviceptr address) : bits(address) {}
  uintptr_t bits;
};

struct State {
  stand_in::Ledger ledger;
  std::atomic<uint32_t> touched = 0;
  std::atomic<int> violations = 0;
  std::atomic<uintptr_t> next_handle = uintptr_t{1} << 60;
  std::array<std::atomic<CUcontext>, device_count> contexts{};
  std::mutex mutex;
  std::map<CUmodule, std::map<std::string, std::vector<size_t>>> modules;
  /// The module of each, and the sizes of its parameters.
  std::map<CUfunction, std::pair<CUmodule, std::vector<size_t>>> functions;
};

// Never destroyed, like the driver's own.
State& state = *new State();
/// These stand in for the driver's when there is no GPU.
thread_local std::vector<CUcontext> context_stack;
thread_local CUstream capturing = nullptr;

void* real_driver() {
  static void* const library = [] {
    void* opened = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    const bool works =
        opened != nullptr && reinterpret_cast<decltype(&cuInit)>(dlsym(opened, "cuInit"))(0) == CUDA_SUCCESS;
    return works ? opened : nullptr;
  }();
  return library;
}

/// Negative if there is none.
int current_device() {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  const auto found = std::find(state.contexts.begin(), state.contexts.end(), current);
  // A context that was made elsewhere, by PyTorch say, is on the real device 0.
  return current == nullptr ? -1 : static_cast<int>(found - state.contexts.begin()) % device_count;
}

CUresult refuse(const char* function, int owner) {
  ++state.violations;
  std::fprintf(stderr, "%s: something of cuda:%d was used under cuda:%d\n", function, owner,
               current_device());
  return CUDA_ERROR_INVALID_CONTEXT;
}

std::optional<int> owner_of(Word word) {
  if (const auto owner = state.ledger.owner(word.bits)) return owner;
  // Device memory that was allocated elsewhere is on the real device 0.
  unsigned type = 0;
  const bool is_foreign =
      word.bits >> 32 != 0 &&
      FORWARD(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word.bits) == CUDA_SUCCESS &&
      type == CU_MEMORYTYPE_DEVICE;
  return is_foreign ? std::optional(0) : std::nullopt;
}

CUresult check_owners(const char* function, const std::vector<Word>& words) {
  const int device = current_device();
  if (device < 0) return refuse(function, -1);
  state.touched |= 1U << device;
  for (const Word word : words) {
    if (const int owner = owner_of(word).value_or(device); owner != device) return refuse(function, owner);
  }
  return CUDA_SUCCESS;
}

/// Any word of a kernel's parameters may be a pointer.
CUresult check_parameters(const char* function, CUfunction kernel, void** parameters) {
  std::vector<Word> words{kernel};
  const std::lock_guard lock(state.mutex);
  const std::vector<size_t>& sizes = state.functions[kernel].second;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto* values = static_cast<const CUdeviceptr*>(parameters[i]);
    words.insert(words.end(), values, values + sizes[i] / sizeof(CUdeviceptr));
  }
  return check_owners(function, words);
}

/// Enters a new handle in the ledger, making one up if there is no GPU.
template <class Handle>
CUresult adopt(CUresult result, Handle* handle) {
  if (result != CUDA_SUCCESS) return result;
  if (!stand_in_has_gpu()) *handle = reinterpret_cast<Handle>(state.next_handle++);
  state.ledger.add(Word(*handle).bits, 1, current_device());
  return CUDA_SUCCESS;
}

template <class Handle>
Handle forget(Handle handle) {
  state.ledger.remove(Word(handle).bits);
  return handle;
}

}  // namespace

/// A function that uses the `owned` things and, without a GPU, has nothing to do.
#define CHECKED(name, parameters, arguments, ...)                    \
  CUresult name parameters {                                         \
    REQUIRE_CURRENT(__VA_ARGS__);                                    \
    return stand_in_has_gpu() ? REAL(name) arguments : CUDA_SUCCESS; \
  }
#define DESTROYS(name, Handle)    \
  CUresult name(Handle handle) {  \
    REQUIRE_CURRENT(handle);      \
    forget(handle);               \
    return FORWARD(name, handle); \
  }

extern "C" {

bool stand_in_has_gpu() { return real_driver() != nullptr; }
uint32_t stand_in_take_touched_devices() { return state.touched.exchange(0); }
int stand_in_take_violations() { return state.violations.exchange(0); }

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = "refused by the stand-in driver";
  return FORWARD(cuGetErrorString, error, text);
}

CUresult cuDeviceGetCount(int* count) {
  *count = device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return index >= 0 && index < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "Stand-in");
  return FORWARD(cuDeviceGetName, name, length, 0);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
               ? 132
               : (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
  return FORWARD(cuDeviceGetAttribute, value, attribute, 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock(state.mutex);
  state.touched |= 1U << device;
  if ((*context = state.contexts.at(device)) != nullptr) return CUDA_SUCCESS;
  *context = reinterpret_cast<CUcontext>(&state.contexts.at(device));
  CUresult result = device == 0 ? FORWARD(cuDevicePrimaryCtxRetain, context, 0)
                                : FORWARD(cuCtxCreate, context, nullptr, 0, 0);
  if (result == CUDA_SUCCESS && device != 0) result = FORWARD(cuCtxPopCurrent, context);
  if (result == CUDA_SUCCESS) state.contexts.at(device) = *context;
  return result;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return FORWARD(cuCtxGetCurrent, context);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return (*device = current_device()) >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (stand_in_has_gpu()) return REAL(cuCtxPushCurrent)(context);
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stand_in_has_gpu()) return REAL(cuCtxPopCurrent)(context);
  *context = context_stack.at(context_stack.size() - 1);
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return FORWARD(cuThreadExchangeStreamCaptureMode, mode);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  REQUIRE_CURRENT();
  if (!stand_in_has_gpu()) *address = Word(std::calloc(bytes, 1)).bits;
  const CUresult result = FORWARD(cuMemAlloc, address, bytes);
  if (result == CUDA_SUCCESS) state.ledger.add(*address, bytes, current_device());
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  REQUIRE_CURRENT(address);
  forget(address);
  if (!stand_in_has_gpu()) std::free(reinterpret_cast<void*>(address));
  return FORWARD(cuMemFree, address);
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  REQUIRE_CURRENT();
  if (!stand_in_has_gpu()) *address = std::malloc(bytes);
  return FORWARD(cuMemHostAlloc, address, bytes, flags);
}

CUresult cuMemFreeHost(void* address) {
  if (!stand_in_has_gpu()) std::free(address);
  return FORWARD(cuMemFreeHost, address);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  REQUIRE_CURRENT(to, from, stream);
  if (!stand_in_has_gpu()) std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
  return FORWARD(cuMemcpyAsync, to, from, bytes, stream);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  REQUIRE_CURRENT();
  const CUresult result = adopt(FORWARD(cuModuleLoadData, module, image), module);
  const std::lock_guard lock(state.mutex);
  if (result == CUDA_SUCCESS) state.modules[*module] = stand_in::read_parameter_sizes(image);
  return result;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  REQUIRE_CURRENT(module);
  const std::lock_guard lock(state.mutex);
  if (!state.modules[module].contains(name)) return CUDA_ERROR_NOT_FOUND;
  const CUresult result = adopt(FORWARD(cuModuleGetFunction, function, module, name), function);
  if (result == CUDA_SUCCESS) state.functions[*function] = {module, state.modules[module][name]};
  return result;
}

CUresult cuModuleUnload(CUmodule module) {
  REQUIRE_CURRENT(module);
  forget(module);
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.functions, [&](const auto& entry) {
    return entry.second.first == module && forget(entry.first) != nullptr;
  });
  return FORWARD(cuModuleUnload, module);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  REQUIRE_CURRENT(config->hStream);
  const CUresult verdict = check_parameters(__func__, function, parameters);
  return verdict != CUDA_SUCCESS ? verdict : FORWARD(cuLaunchKernelEx, config, function, parameters, extra);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* update) {
  REQUIRE_CURRENT(graph);
  const CUresult verdict = check_parameters(__func__, update->func, update->kernelParams);
  return verdict != CUDA_SUCCESS ? verdict : FORWARD(cuGraphExecKernelNodeSetParams, graph, node, update);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  REQUIRE_CURRENT(address);
  *map = {};
  return FORWARD(cuTensorMapEncodeTiled, map, type, rank, address, extents, strides, box, steps, interleave,
                 swizzle, promotion, fill);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  REQUIRE_CURRENT(address);
  *map = {};
  return FORWARD(cuTensorMapEncodeIm2col, map, type, rank, address, extents, strides, lower, upper, channels,
                 pixels, steps, interleave, swizzle, promotion, fill);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  REQUIRE_CURRENT();
  return adopt(FORWARD(cuStreamCreate, stream, flags), stream);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  REQUIRE_CURRENT(stream);
  *status = stream != nullptr && stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                     : CU_STREAM_CAPTURE_STATUS_NONE;
  return FORWARD(cuStreamIsCapturing, stream, status);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  REQUIRE_CURRENT(stream);
  capturing = stream;
  return FORWARD(cuStreamBeginCapture, stream, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  REQUIRE_CURRENT(stream);
  capturing = nullptr;
  return adopt(FORWARD(cuStreamEndCapture, stream, graph), graph);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** nodes, const CUgraphEdgeData** edges,
                                size_t* count) {
  static CUgraphNode const made_up = nullptr;
  REQUIRE_CURRENT(stream);
  *nodes = &made_up;
  *count = 1;
  return FORWARD(cuStreamGetCaptureInfo, stream, status, id, graph, nodes, edges, count);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  REQUIRE_CURRENT(graph);
  return adopt(FORWARD(cuGraphInstantiateWithFlags, executable, graph, flags), executable);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  REQUIRE_CURRENT();
  return adopt(FORWARD(cuEventCreate, event, flags), event);
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  REQUIRE_CURRENT(start, end);
  *milliseconds = 1;
  return FORWARD(cuEventElapsedTime, milliseconds, start, end);
}

// clang-format off
CHECKED(cuMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t count, CUstream stream), (to, byte, count, stream), to, stream)
CHECKED(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), (function, which, value), function)
CHECKED(cuStreamSynchronize, (CUstream stream), (stream), stream)
CHECKED(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags), stream, event)
CHECKED(cuEventRecord, (CUevent event, CUstream stream), (event, stream), event, stream)
CHECKED(cuEventSynchronize, (CUevent event), (event), event)
CHECKED(cuGraphLaunch, (CUgraphExec graph, CUstream stream), (graph, stream), graph, stream)
DESTROYS(cuStreamDestroy, CUstream)
DESTROYS(cuEventDestroy, CUevent)
DESTROYS(cuGraphDestroy, CUgraph)
DESTROYS(cuGraphExecDestroy, CUgraphExec)
// clang-format on

}  // extern "C"
