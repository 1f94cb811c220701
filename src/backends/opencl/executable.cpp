#include "backends/opencl/executable.h"

#include <algorithm>

#include "backends/opencl/clblast.h"
#include "backends/opencl/copy.h"
#include "backends/opencl/launches.h"
#include "backends/opencl/memory.h"
#include "backends/opencl/program.h"
#include "core/kernel_set.h"
#include "target/plan.h"

namespace roost::opencl {
namespace {

class OpenClLauncher final : public Launcher {
 public:
  OpenClLauncher(const Hardware& hardware, const Launches& launches, const KernelProgram& program)
      : hardware_(hardware), launches_(launches), program_(program) {}

  void run(const Frame& frame, Stream stream) override {
    cl_command_queue queue = queue_for(hardware_, stream);
    callers_fault_ = nullptr;
    for (const auto& step : launches_.steps) {
      if (const auto* loop = std::get_if<LoopLaunch>(&step)) {
        launch(*loop, frame);
      } else {
        queue_product(hardware_, std::get<codegen::LibraryProduct>(step), frame);
      }
    }
    if (callers_fault_ == nullptr) return;
    // Kernels cannot write host memory, so a segment that may be at fault waits and fetches its record.
    Fault fault;
    check(
        api().clEnqueueReadBuffer(queue, fault_.get(), CL_TRUE, 0, sizeof fault, &fault, 0, nullptr, nullptr),
        "finish a call");
    if (fault.site != 0) *callers_fault_ = fault;
  }

 private:
  Location stand_in_for(Fault* fault) {
    if (!fault_) fault_ = create_buffer(hardware_, sizeof(Fault));
    if (callers_fault_ == nullptr) fill_with_zeros(hardware_, {fault_.get(), 0}, sizeof(Fault));
    callers_fault_ = fault;
    return {fault_.get(), 0};
  }

  void launch(const LoopLaunch& loop, const Frame& frame) {
    const int64_t groups = loop.groups.evaluate(frame.symbols);
    if (groups == 0) return;
    locations_.clear();
    for (size_t i = 0; i < loop.arguments.size(); ++i) {
      const Argument& argument = loop.arguments[i];
      void* address = loop.addresses[i].in(frame);
      const int64_t bytes = argument.elements.evaluate(frame.symbols) * element_bytes(argument.dtype);
      locations_.push_back(argument.role == BufferRole::Fault ? stand_in_for(static_cast<Fault*>(address))
                                                              : locate(hardware_, address, bytes));
    }
    parameters_.clear();
    for (const Location& location : locations_)
      parameters_.insert(parameters_.end(), {&location.buffer, &location.offset});
    for (const int64_t& symbol : frame.symbols) parameters_.emplace_back(&symbol);
    program_.launch(loop.kernel, parameters_, groups, loop.threads);
  }

  const Hardware& hardware_;
  const Launches& launches_;
  const KernelProgram& program_;
  Owned<cl_mem> fault_;
  /// Set once a kernel of this run has been given `fault_`.
  Fault* callers_fault_ = nullptr;
  std::vector<Location> locations_;
  std::vector<Parameter> parameters_;
};

class OpenClExecutable final : public Executable {
 public:
  OpenClExecutable(const Hardware& hardware, Launches launches, const DiskCache& cache)
      : hardware_(hardware),
        launches_(std::move(launches)),
        program_(hardware, launches_.source, launches_.kernel_names, cache) {
    prepare_copies(hardware, cache);
    for (const auto& step : launches_.steps) {
      if (const auto* product = std::get_if<codegen::LibraryProduct>(&step)) {
        prepare_product(hardware, *product);
        if (cache.kernels() != nullptr) cache.kernels()->need_library("clblast");
      }
    }
  }

  int64_t kernel_count(std::span<const int64_t> /*symbols*/) const override {
    return std::ssize(launches_.steps);
  }

  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    int64_t most = 0;
    for (const Size& bytes : launches_.workspace_bytes) most = std::max(most, bytes.evaluate(symbols));
    return most;
  }

  std::unique_ptr<Launcher> prepare(std::span<const int64_t> /*symbols*/) const override {
    return std::make_unique<OpenClLauncher>(hardware_, launches_, program_);
  }

  /// There is nothing to choose, but a tunable engine is rehearsed when it is built, and some drivers finish
  /// compiling a kernel only when it first runs.
  bool is_tunable() const override { return true; }

 private:
  const Hardware& hardware_;
  Launches launches_;
  KernelProgram program_;
};

}  // namespace

std::unique_ptr<Executable> compile_segment(const Segment& segment, std::span<const FactorPtr> symbols,
                                            const Hardware& hardware, const CompileOptions& options) {
  return std::make_unique<OpenClExecutable>(
      hardware, plan_launches(segment, optimal_symbols(symbols), hardware), DiskCache(options));
}

}  // namespace roost::opencl
