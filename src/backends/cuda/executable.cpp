#include "backends/cuda/executable.h"

#include <fmt/core.h>

#include <set>
#include <sstream>

#include "backends/cuda/chain.h"
#include "backends/cuda/copy.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/tuner.h"
#include "core/kernel_set.h"
#include "core/parallel.h"
#include "core/text.h"

namespace roost::cuda {
namespace {

size_t count_product_shapes(const Segment& segment) {
  std::set<std::string> shapes;
  for (const Kernel& kernel : segment.kernels) {
    if (const auto* product = std::get_if<ProductKernel>(&kernel.work))
      shapes.insert(to_string(product->extents) + to_string(product->b.shape));
  }
  return shapes.size();
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const Segment& segment, BuildContext context, std::string device_name,
                 const CompileOptions& options)
      : context_(std::move(context)),
        device_name_(std::move(device_name)),
        cache_(options),
        selection_(segment, context_),
        choices_key_(describe_choice()) {
    std::vector<std::shared_ptr<Function>> functions = selection_.functions();
    functions.push_back(strided_copy_function(context_.architecture, context_.device));
    run_in_parallel(functions.size(), [&](size_t i) { functions[i]->build(cache_, context_.present); });
    if (!adopt_saved_choices() && context_.search_width == 0) keep_choices();
    const auto is_library_call = [](const Operation* operation) {
      return std::holds_alternative<LibraryCall>(*operation);
    };
    if (options.kernels && std::ranges::any_of(selection_.operations(selection_.preferred), is_library_call))
      options.kernels->need_library("cublasLt");
  }

  int64_t kernel_count(std::span<const int64_t> symbols) const override {
    return std::ssize(selection_.operations(selection_.choices_at(symbols)));
  }

  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    int64_t most = 0;
    for (const Selection::Entry& entry : selection_.entries()) {
      for (const Candidate& candidate : entry.candidates)
        most = std::max(most, candidate.workspace_bytes.evaluate(symbols));
    }
    return most;
  }

  std::unique_ptr<Launcher> prepare(std::span<const int64_t> symbols) const override {
    return std::make_unique<Chain>(selection_.operations(selection_.choices_at(symbols)), context_);
  }

  bool is_tunable() const override { return true; }

  void tune(const Frame& frame) override {
    if (!context_.switches.tuning || adopt_saved_choices()) return;
    const Switches& switches = context_.switches;
    const std::string key =
        with_compiler(fmt::format("{} {} {} {} {}", choices_key_, device_name_, context_.processors,
                                  switches.graphs, switches.dependent_launch));
    if (!adopt(cache_.read(key))) {
      selection_.preferred = cuda::tune(selection_, context_, frame);
      cache_.write(key, choices());
    }
    keep_choices();
  }

 private:
  std::string choices() const {
    return join(selection_.preferred, " ", [](size_t choice) { return std::to_string(choice); });
  }

  /// False, with nothing changed, unless the text names a candidate of each family.
  bool adopt(const std::optional<std::string>& text) {
    if (!text) return false;
    std::istringstream numbers(*text);
    std::vector<size_t> chosen;
    for (const size_t first : selection_.families()) {
      if (!(numbers >> chosen.emplace_back()) ||
          chosen.back() >= selection_.entries()[first].candidates.size())
        return false;
    }
    selection_.preferred = std::move(chosen);
    return true;
  }

  bool adopt_saved_choices() {
    if (cache_.kernels() == nullptr || !adopt(cache_.kernels()->find(choices_key_))) return false;
    keep_choices();
    return true;
  }

  void keep_choices() const {
    if (cache_.kernels() != nullptr) cache_.kernels()->keep(choices_key_, choices());
  }

  std::string describe_choice() const {
    std::string text = fmt::format("{} {}", context_.processors, to_string(context_.optimal()));
    for (const Selection::Entry& entry : selection_.entries()) {
      for (const Candidate& candidate : entry.candidates) text += describe(candidate, &Function::key) + ",";
      text += ";";
    }
    return fingerprint(text);
  }

  BuildContext context_;
  std::string device_name_;
  DiskCache cache_;
  Selection selection_;
  std::string choices_key_;
};

/// A loaded engine looks at the candidates that the saved one did, since those are what its file holds.
size_t choose_search_width(const BuildContext& context, KernelSet* kernels) {
  constexpr size_t wide = 5;
  size_t width = context.switches.wide_search ? wide : 1;
  if (!context.present) width /= wide;
  if (!context.switches.tuning) width = 0;
  if (kernels == nullptr) return width;
  const std::string key =
      compilation_key(fmt::format("search width on {}", context.processors), context.architecture);
  if (const auto saved = kernels->find(key)) std::istringstream(*saved) >> width;
  width = std::min(width, wide);
  kernels->keep(key, std::to_string(width));
  return width;
}

}  // namespace

std::unique_ptr<Executable> compile_segment(const Segment& segment, std::span<const FactorPtr> symbols,
                                            const DeviceDescription& description,
                                            const CompileOptions& options) {
  BuildContext context = make_build_context(description, symbols);
  context.workspace_limit = options.workspace_size.value_or(context.workspace_limit);
  context.search_width = choose_search_width(context, options.kernels.get());
  // A transformer has a handful of shapes. A convolutional network has dozens, and each has to be compiled.
  if (count_product_shapes(segment) > 12) context.product_breadth = 5;
  return std::make_unique<CudaExecutable>(segment, std::move(context), description.name, options);
}

}  // namespace roost::cuda
