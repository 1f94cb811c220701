#include "backends/cuda/executable.h"

#include <sstream>

#include "backends/cuda/chain.h"
#include "backends/cuda/copy.h"
#include "backends/cuda/tuner.h"
#include "core/parallel.h"
#include "core/text.h"

namespace roost::cuda {
namespace {

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const Segment& segment, BuildContext context, std::string device_name,
                 const CompileOptions& options)
      : context_(std::move(context)),
        device_name_(std::move(device_name)),
        cache_(options),
        selection_(segment, context_) {
    std::vector<std::shared_ptr<Function>> functions = selection_.functions();
    functions.push_back(strided_copy_function(context_.architecture, context_.device));
    run_in_parallel(functions.size(), [&](size_t i) { functions[i]->build(cache_, context_.present); });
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
    if (!context_.switches.tuning) return;
    const std::string key = tuning_key();
    if (const auto cached = cache_.read(key)) {
      std::istringstream numbers(*cached);
      for (size_t& choice : selection_.preferred) numbers >> choice;
      return;
    }
    selection_.preferred = cuda::tune(selection_, context_, frame);
    cache_.write(key, join(selection_.preferred, " ", [](size_t choice) { return std::to_string(choice); }));
  }

 private:
  std::string tuning_key() const {
    std::string text = device_name_ + to_string(context_.optimal());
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
};

}  // namespace

std::unique_ptr<Executable> compile_segment(const Segment& segment, std::span<const FactorPtr> symbols,
                                            const DeviceDescription& description,
                                            const CompileOptions& options) {
  BuildContext context = make_build_context(description, symbols);
  context.workspace_limit = options.workspace_size.value_or(context.workspace_limit);
  return std::make_unique<CudaExecutable>(segment, std::move(context), description.name, options);
}

}  // namespace roost::cuda
