#include "backends/cpu/backend.h"

#include <sys/mman.h>

#include <cstdlib>

#include "backends/cpu/convolution.h"
#include "backends/cpu/executable.h"
#include "backends/cpu/mover.h"
#include "backends/cpu/step.h"
#include "backends/cpu/windows.h"
#include "core/fail.h"
#include "core/parallel.h"
#include "core/strided_copy.h"

namespace roost::cpu {
namespace {

constexpr int64_t huge_page = 2 << 20;

class CpuBackend : public Backend, public CpuMover {
 public:
  std::string kind() const override { return "cpu"; }
  int device_count() override { return 1; }

  DeviceDescription describe(const Device& device, const CompileOptions& options) override {
    if (options.threads < 0) fail<InputError>("threads: expected 0 or more, found {}", options.threads);
    return {.device = device,
            .name = "CPU",
            .architecture = instruction_set(),
            .processors = options.threads > 0 ? options.threads : usable_processors()};
  }

  std::shared_ptr<void> allocate(const Device& /*device*/, int64_t bytes) override {
    const bool is_large = bytes >= huge_page;
    void* memory = nullptr;
    if (posix_memalign(&memory, is_large ? huge_page : cache_line, std::max<int64_t>(bytes, 1)) != 0) {
      fail<DeviceError>("cpu: out of memory for {} bytes", bytes);
    }
    // Huge pages spare page faults when weights are written, and address translations when they are read.
    if (is_large) madvise(memory, bytes - bytes % huge_page, MADV_HUGEPAGE);
    return {memory, std::free};
  }

  std::shared_ptr<void> allocate_shared(const Device& device, int64_t bytes) override {
    return allocate(device, bytes);
  }

  void copy(const Tensor& to, const Tensor& from, Stream /*stream*/) override { copy_on_host(to, from); }

  bool sorts_and_scatters() const override { return true; }

  bool has_kernel(const Node& node, const DeviceDescription& /*description*/) const override {
    const DType type = arithmetic_type(node.inputs[0]->dtype());
    return type == DType::Float32 || (type == DType::Float64 && node.is<op::MatMul>());
  }

  int64_t convolution_alignment(const Node& node, const DeviceDescription& description) const override {
    const op::Conv& conv = *node.as<op::Conv>();
    if (!is_float(node.dtype()) || conv.window.empty() || conv.window.size() > Windows::most_axes) return 0;
    // A panel's columns have to read the same channels.
    const bool splits_panels =
        conv.groups > 1 && node.size(-1).constant() / conv.groups % panel_width(node, description) != 0;
    return !splits_panels || suits_depthwise_kernel(node) ? 1 : 0;
  }

  int64_t panel_width(const Node& node, const DeviceDescription& /*description*/) const override {
    if (suits_depthwise_kernel(node)) return node.size(-1).constant();
    return node.inputs[0]->dtype() == DType::Float64 ? product_routine<double>().panel_width
                                                     : product_routine<float>().panel_width;
  }

  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> /*symbols*/,
                                      const DeviceDescription& description,
                                      const CompileOptions& /*options*/) override {
    return make_executable(segment, description.processors);
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace roost::cpu
