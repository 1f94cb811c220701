#include "runtime/call_segment.h"

#include "core/fail.h"
#include "target/calls.h"

namespace roost {
namespace {

class CallExecutable final : public Executable {
 public:
  CallExecutable(const CallSegment& segment, const Plan& plan)
      : segment_(segment), framework_(find_framework(segment.framework())) {
    for (const Buffer& buffer : plan.buffers) dtypes_.push_back(buffer.dtype);
    for (const BoundCall& bound : segment.calls)
      kernels_.push_back(find_kernel(bound.call.name, segment.device.kind()));
  }

  int64_t kernel_count(std::span<const int64_t> /*symbols*/) const override {
    return std::ssize(segment_.calls);
  }
  int64_t workspace_bytes(std::span<const int64_t> /*symbols*/) const override { return 0; }
  std::unique_ptr<Launcher> prepare(std::span<const int64_t> /*symbols*/) const override {
    return std::make_unique<CallLauncher>(*this);
  }

 private:
  class CallLauncher final : public Launcher {
   public:
    explicit CallLauncher(const CallExecutable& executable) : executable_(executable) {}
    void run(const Frame& frame, Stream stream) override { executable_.run(frame, stream); }

   private:
    const CallExecutable& executable_;
  };

  std::vector<Tensor> tensors(const std::vector<BoundCall::Slot>& slots, const Frame& frame) const {
    std::vector<Tensor> views(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto& [buffer, shape] = slots[i];
      if (buffer >= 0)
        views[i] = Tensor::view(frame.buffers[buffer], dtypes_[buffer], evaluate(shape, frame.symbols),
                                segment_.device);
    }
    return views;
  }

  void run(const Frame& frame, Stream stream) const {
    std::vector<Invocation> invocations;
    invocations.reserve(segment_.calls.size());
    for (const BoundCall& bound : segment_.calls) {
      invocations.push_back({&bound.call, segment_.device, stream, frame.symbols,
                             tensors(bound.operands, frame), tensors(bound.results, frame)});
    }
    if (framework_ != nullptr) return framework_->run(invocations);
    for (size_t i = 0; i < invocations.size(); ++i) {
      try {
        kernels_[i](invocations[i]);
      } catch (const Error&) {
        throw;
      } catch (const std::exception& error) {
        fail("the kernel for {} failed: {}", invocations[i].call->name, error.what());
      }
    }
  }

  CallSegment segment_;
  const Framework* framework_;
  /// By buffer.
  std::vector<DType> dtypes_;
  std::vector<CustomKernel> kernels_;
};

}  // namespace

std::unique_ptr<Executable> compile_calls(const CallSegment& segment, const Plan& plan) {
  return std::make_unique<CallExecutable>(segment, plan);
}

}  // namespace roost
