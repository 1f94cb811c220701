#include "backends/cuda/backend.h"

#include <array>
#include <charconv>
#include <cmath>

#include "backends/cuda/attention.h"
#include "backends/cuda/convolution.h"
#include "backends/cuda/copy.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/mover.h"
#include "core/fail.h"

namespace roost::cuda {
namespace {

constexpr int oldest_architecture = 80;

int attribute(int index, CUdevice_attribute which) {
  CUdevice device = 0;
  int value = 0;
  check(driver().cuDeviceGet(&device, index), "find the device");
  check(driver().cuDeviceGetAttribute(&value, which, device), "describe the device");
  return value;
}

int architecture_of(int index) {
  return attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

int count_devices() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the devices");
  return count;
}

DeviceDescription describe_absent(const Device& device, std::string_view name) {
  const std::string_view digits =
      name.starts_with("sm_") ? name.substr(3, name.size() - (name.ends_with('a') ? 4 : 3)) : "";
  int architecture = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), architecture);
  if (error != std::errc() || end != digits.end() || architecture < oldest_architecture) {
    fail<DeviceError>("expected an arch of sm_{} or later, such as sm_90, found '{}'", oldest_architecture,
                      name);
  }
  // The multiprocessors of an H100 or an A100.
  return {device, std::string(name), fmt::format("sm_{}", architecture), architecture >= 90 ? 132 : 108,
          false};
}

DeviceDescription describe_present(const Device& device) {
  const int index = device.index();
  try {
    const int count = count_devices();
    if (index >= count) fail<DeviceError>("this machine has {} CUDA device{}", count, count == 1 ? "" : "s");
    if (architecture_of(index) < oldest_architecture) {
      fail<DeviceError>("it is an sm_{}, and Roost needs sm_{} or later", architecture_of(index),
                        oldest_architecture);
    }
  } catch (const DeviceError& error) {
    fail<DeviceError>("the device {} is not available: {}", to_string(device), error.what());
  }
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), index), "name the device");
  return {device, name.data(), fmt::format("sm_{}", architecture_of(index)),
          attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), true};
}

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(int device) : device_(device) {
    const DeviceScope scope(device_);
    event_ = cuda::make_event(device, CU_EVENT_DISABLE_TIMING);
  }

  void record(Stream stream) override {
    const DeviceScope scope(device_);
    check(driver().cuEventRecord(event_.get(), static_cast<CUstream>(stream.handle)), "record an event");
  }

  void block(Stream stream) override {
    const DeviceScope scope(device_);
    check(driver().cuStreamWaitEvent(static_cast<CUstream>(stream.handle), event_.get(), 0),
          "order two streams");
  }

  void wait() override {
    const DeviceScope scope(device_);
    check(driver().cuEventSynchronize(event_.get()), "finish a call");
  }

 private:
  int device_;
  std::shared_ptr<CUevent_st> event_;
};

class CudaBackend final : public Backend, public CudaMover {
 public:
  std::string kind() const override { return "cuda"; }

  int device_count() override {
    try {
      return count_devices();
    } catch (const DeviceError&) {
      return 0;
    }
  }

  int default_index() override {
    CUdevice current = 0;
    return device_count() > 0 && driver().cuCtxGetDevice(&current) == CUDA_SUCCESS ? current : 0;
  }

  DeviceDescription describe(const Device& device, const CompileOptions& options) override {
    return options.arch ? describe_absent(device, *options.arch) : describe_present(device);
  }

  std::shared_ptr<void> allocate(const Device& device, int64_t bytes) override {
    const DeviceScope scope(device.index());
    CUdeviceptr memory = 0;
    check(driver().cuMemAlloc(&memory, bytes),
          fmt::format("allocate {} bytes on {}", bytes, to_string(device)));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return own(device.index(), reinterpret_cast<void*>(memory),
               [](void* owned) { driver().cuMemFree(device_pointer(owned)); });
  }

  std::shared_ptr<void> allocate_shared(const Device& device, int64_t bytes) override {
    const DeviceScope scope(device.index());
    void* memory = nullptr;
    // With unified addressing, the host's pointer is also the device's.
    check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate pinned memory");
    return own(device.index(), memory, driver().cuMemFreeHost);
  }

  void copy(const Tensor& to, const Tensor& from, Stream stream) override {
    const int index = (from.device().is_host() ? to : from).device().index();
    const DeviceScope scope(index);
    copy_tensor(to, from, architecture_of(index), static_cast<CUstream>(stream.handle));
  }

  bool sorts_and_scatters() const override { return true; }

  bool has_kernel(const Node& node, const DeviceDescription& /*description*/) const override {
    if (node.is<op::MatMul>()) return is_float(node.dtype());
    return std::isfinite(node.as<op::Attention>()->scale) &&
           suits_attention_kernel(node.dtype(), node.inputs[0]->size(3), node.size(3));
  }

  int64_t convolution_alignment(const Node& node, const DeviceDescription& description) const override {
    return cuda::convolution_alignment(node, compute_capability(description));
  }

  /// Each column is contiguous, which is what both wgmma and cuBLASLt like best.
  int64_t panel_width(const Node& node, const DeviceDescription& /*description*/) const override {
    return suits_depthwise_kernel(node) ? node.size(-1).constant() : 1;
  }

  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> symbols,
                                      const DeviceDescription& description,
                                      const CompileOptions& options) override {
    return compile_segment(segment, symbols, description, options);
  }

  std::unique_ptr<Event> make_event(const Device& device) override {
    return std::make_unique<CudaEvent>(device.index());
  }

  bool is_recording(const Device& device, Stream stream) override {
    const DeviceScope scope(device.index());
    return is_capturing(static_cast<CUstream>(stream.handle));
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<CudaBackend>(); }

}  // namespace roost::cuda
