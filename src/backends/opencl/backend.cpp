#include "backends/opencl/backend.h"

#include <algorithm>
#include <mutex>

#include "backends/opencl/copy.h"
#include "backends/opencl/executable.h"
#include "backends/opencl/memory.h"
#include "roost/error.h"

namespace roost::opencl {
namespace {

class OpenClEvent final : public Event {
 public:
  explicit OpenClEvent(const Hardware& hardware) : hardware_(hardware) {}

  void record(Stream stream) override {
    cl_command_queue queue = queue_for(hardware_, stream);
    cl_event marker = nullptr;
    check(api().clEnqueueMarkerWithWaitList(queue, 0, nullptr, &marker), "record an event");
    const std::lock_guard lock(mutex_);
    marker_.reset(marker, api().clReleaseEvent);
    check(api().clFlush(queue), "start a call");
  }

  /// The device's one queue is already in order.
  void block(Stream stream) override { queue_for(hardware_, stream); }

  void wait() override {
    std::unique_lock lock(mutex_);
    const Owned<cl_event> marker = marker_;
    lock.unlock();
    if (cl_event handle = marker.get()) check(api().clWaitForEvents(1, &handle), "finish a call");
  }

 private:
  const Hardware& hardware_;
  std::mutex mutex_;
  Owned<cl_event> marker_;
};

class OpenClBackend final : public Backend {
 public:
  std::string kind() const override { return "opencl"; }

  int device_count() override {
    try {
      return count_devices();
    } catch (const DeviceError&) {
      return 0;
    }
  }

  int default_index() override { return 0; }

  DeviceDescription describe(const Device& device, const CompileOptions& /*options*/) override {
    const Hardware& found = hardware(device);
    return {device, found.name, found.version, found.processors, true};
  }

  std::shared_ptr<void> allocate(const Device& device, int64_t bytes) override {
    return opencl::allocate(hardware(device), bytes);
  }

  /// Plain host memory, to which a launcher copies what its kernels wrote.
  std::shared_ptr<void> allocate_shared(const Device& /*device*/, int64_t bytes) override {
    return backend_for(Device()).allocate(Device(), bytes);
  }

  void copy(const Tensor& to, const Tensor& from, Stream stream) override {
    const Hardware& owner = hardware((from.device().is_host() ? to : from).device());
    copy_tensor(owner, to, from, queue_for(owner, stream));
  }

  std::optional<std::string> refusal(const Node& node, const DeviceDescription& description) const override {
    const auto is_float64 = [](Value value) { return value->dtype() == DType::Float64; };
    if (hardware(description.device).has_float64 ||
        !(is_float64(&node) || std::ranges::any_of(node.inputs, is_float64)))
      return std::nullopt;
    return to_string(description.device) + " has no float64";
  }

  bool sorts_and_scatters() const override { return true; }

  bool has_kernel(const Node& node, const DeviceDescription& /*description*/) const override {
    return node.is<op::MatMul>() && is_float(node.dtype());
  }

  /// Each column is contiguous, as in PyTorch's linear layers, whose weights then need no rearranging.
  int64_t panel_width(const Node& /*node*/, const DeviceDescription& /*description*/) const override {
    return 1;
  }

  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> symbols,
                                      const DeviceDescription& description,
                                      const CompileOptions& options) override {
    return compile_segment(segment, symbols, hardware(description.device), options);
  }

  std::unique_ptr<Event> make_event(const Device& device) override {
    return std::make_unique<OpenClEvent>(hardware(device));
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<OpenClBackend>(); }

}  // namespace roost::opencl
