#include "backends/opencl/launches.h"

#include <map>

#include "backends/codegen/loop_code.h"
#include "backends/codegen/ordering.h"
#include "backends/opencl/program.h"
#include "core/fail.h"
#include "core/text.h"

namespace roost::opencl {
namespace {

/// By source. A model's layers have the same kernels, which are compiled once.
using KernelPositions = std::map<std::string, size_t>;

class LaunchStaging final : public codegen::Staging {
 public:
  LaunchStaging(const Kernel& kernel, std::span<const int64_t> optimal, const Hardware& hardware,
                Launches& launches, KernelPositions& known)
      : Staging(kernel),
        kernel_(kernel),
        optimal_(optimal),
        hardware_(hardware),
        launches_(launches),
        known_(known) {}

  void add_loop(const LoopKernel& whole) override {
    LoopLaunch launch;
    const LoopKernel loop = with_used_arguments(whole, launch);
    const codegen::LoopCode code = codegen::generate_loop(loop, launch.arguments, optimal_, dialect());
    add_launch(code.folds ? "rows" : "pointwise", code, std::move(launch));
  }

  void add_routine(const codegen::Routine& routine) override {
    LoopLaunch launch;
    for (const int argument : routine.arguments) {
      launch.arguments.push_back(arguments()[argument]);
      launch.addresses.push_back(addresses()[argument]);
    }
    add_launch(routine.name, codegen::generate_routine(routine, arguments(), optimal_.size(), dialect()),
               std::move(launch));
  }

 private:
  codegen::Dialect dialect() const { return {codegen::Dialect::Language::OpenCl, hardware_.most_threads}; }

  void add_launch(std::string_view kind, const codegen::LoopCode& code, LoopLaunch launch) {
    const size_t parameter_bytes = (2 * launch.arguments.size() + optimal_.size()) * sizeof(int64_t);
    if (parameter_bytes > hardware_.most_parameter_bytes) {
      fail<UnsupportedError>("the kernel for {} has {} bytes of parameters; {} allows {}",
                             join(kernel_.sources, ", "), parameter_bytes, to_string(hardware_.device),
                             hardware_.most_parameter_bytes);
    }

    if (code.blocks == 0) return;
    const auto [entry, is_new] = known_.emplace(code.source, known_.size());
    if (is_new) {
      const std::string name = fmt::format("roost_{}_{}", kind, entry->second);
      launches_.kernel_names.push_back(name);
      launches_.source += fmt::format("#define KERNEL_NAME {}\n{}#undef KERNEL_NAME\n", name, code.source);
    }
    launch.kernel = entry->second;
    launch.groups = code.blocks;
    launch.threads = code.threads;
    launches_.steps.emplace_back(std::move(launch));
  }

  /// Gives `launch` only the arguments that the loop uses, so that equal loops have equal sources.
  LoopKernel with_used_arguments(LoopKernel loop, LoopLaunch& launch) const {
    std::map<int, int> positions;
    const auto renumber = [&](int& argument) {
      const auto [entry, is_new] = positions.emplace(argument, positions.size());
      if (is_new) {
        launch.arguments.push_back(arguments()[argument]);
        launch.addresses.push_back(addresses()[argument]);
      }
      argument = entry->second;
    };
    for (Term& term : loop.body.terms) {
      if (term.argument >= 0) renumber(term.argument);
    }
    for (Store& store : loop.body.stores) renumber(store.argument);
    return loop;
  }

  const Kernel& kernel_;
  std::span<const int64_t> optimal_;
  const Hardware& hardware_;
  Launches& launches_;
  KernelPositions& known_;
};

}  // namespace

Launches plan_launches(const Segment& segment, std::span<const int64_t> optimal, const Hardware& hardware) {
  Launches launches;
  for (const char* file : {"storage.cl", "scalar.cl", "operations.inc", "rows.cl"})
    launches.source += kernel_file(file);
  KernelPositions known;
  for (const Kernel& kernel : segment.kernels) {
    LaunchStaging staging(kernel, optimal, hardware, launches, known);
    if (const auto* product = std::get_if<ProductKernel>(&kernel.work)) {
      codegen::stage_library_product(
          *product, {.follows_caller = true}, staging,
          [&](const codegen::LibraryProduct& call) { launches.steps.emplace_back(call); });
    } else if (const auto* sort = std::get_if<SortKernel>(&kernel.work)) {
      codegen::stage_sort(*sort, staging);
    } else if (const auto* scatter = std::get_if<ScatterKernel>(&kernel.work)) {
      codegen::stage_scatter(*scatter, staging);
    } else {
      staging.add_loop(std::get<LoopKernel>(kernel.work));
    }
    launches.workspace_bytes.push_back(staging.workspace_bytes());
  }
  return launches;
}

}  // namespace roost::opencl
