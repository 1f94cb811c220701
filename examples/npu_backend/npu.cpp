#include "npu.h"

#include <cstring>
#include <new>
#include <numeric>

#include "roost/error.h"

namespace npu {
namespace {

using namespace roost;

constexpr int devices_present = 2;
constexpr std::align_val_t alignment{64};

class LoopLauncher : public Launcher {
 public:
  explicit LoopLauncher(const Segment& segment) : segment_(segment) {}
  void run(const Frame& frame, Stream /*stream*/) override {
    for (const Kernel& kernel : segment_.kernels) run_loop(kernel, frame);
  }

 private:
  const Segment& segment_;
};

class LoopExecutable : public Executable {
 public:
  explicit LoopExecutable(Segment segment) : segment_(std::move(segment)) {}
  int64_t kernel_count(std::span<const int64_t> /*symbols*/) const override {
    return std::ssize(segment_.kernels);
  }
  int64_t workspace_bytes(std::span<const int64_t> /*symbols*/) const override { return 0; }
  std::unique_ptr<Launcher> prepare(std::span<const int64_t> /*symbols*/) const override {
    return std::make_unique<LoopLauncher>(segment_);
  }

 private:
  Segment segment_;
};

char* element_at(const Tensor& tensor, const Extents& position) {
  void* first = tensor.device().is_host() ? tensor.data() : other_side(tensor.data());
  const int64_t offset =
      std::inner_product(position.begin(), position.end(), tensor.strides().begin(), int64_t{0});
  return static_cast<char*>(first) + offset * element_bytes(tensor.dtype());
}

class Npu : public Backend {
 public:
  explicit Npu(std::string kind) : kind_(std::move(kind)) {}

  std::string kind() const override { return kind_; }
  int device_count() override { return devices_present; }
  int default_index() override { return 0; }

  DeviceDescription describe(const Device& device, const CompileOptions& /*options*/) override {
    if (device.index() >= devices_present)
      throw DeviceError("expected an index of 0 or 1, found " + to_string(device));
    return {.device = device, .name = "Simulated NPU", .architecture = "loops"};
  }

  std::shared_ptr<void> allocate(const Device& device, int64_t bytes) override {
    const std::shared_ptr<void> memory = allocate_shared(device, bytes);
    return {memory, other_side(memory.get())};
  }

  std::shared_ptr<void> allocate_shared(const Device& /*device*/, int64_t bytes) override {
    return {operator new(bytes, alignment), [](void* memory) { operator delete(memory, alignment); }};
  }

  void copy(const Tensor& to, const Tensor& from, Stream /*stream*/) override {
    if (to.element_count() == 0) return;
    Extents position(to.shape().size());
    do {
      std::memcpy(element_at(to, position), element_at(from, position), element_bytes(to.dtype()));
    } while (step_on(position, to.shape()));
  }

  std::optional<std::string> refusal(const Node& node,
                                     const DeviceDescription& /*description*/) const override {
    bool is_float32 = node.dtype() == DType::Float32;
    for (const Value input : node.inputs) is_float32 &= input->dtype() == DType::Float32;
    if (!is_float32) return "the NPU computes only in float32";
    if (const auto* map = node.as<op::Map>()) {
      if (operation_for(map->op) != nullptr) return std::nullopt;
      return "the NPU lacks " + to_string(map->op);
    }
    // Products and softmax arrive as maps and reductions, and movement as the offsets of loads.
    if (node.is<op::MatMul>() || node.is<op::Softmax>() || node.is<op::Reduce>() || node.is<op::Constant>() ||
        node.is<op::Reshape>() || node.is<op::Transpose>() || node.is<op::Broadcast>() ||
        node.is<op::Slice>()) {
      return std::nullopt;
    }
    return "the NPU lacks this operator";
  }

  bool has_kernel(const Node& /*node*/, const DeviceDescription& /*description*/) const override {
    return false;
  }
  int64_t panel_width(const Node& /*node*/, const DeviceDescription& /*description*/) const override {
    return 1;
  }

  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> /*symbols*/,
                                      const DeviceDescription& /*description*/,
                                      const CompileOptions& /*options*/) override {
    return std::make_unique<LoopExecutable>(segment);
  }

 private:
  std::string kind_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::string kind) { return std::make_unique<Npu>(std::move(kind)); }

}  // namespace npu
