#include <algorithm>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/windows.h"

namespace roost::cpu {
namespace {

/// A block of sums this large stays in the first-level cache until its epilogue.
constexpr int64_t block_elements = 4096;
constexpr int64_t most_columns = 256;

struct CompiledDepthwise {
  ProductKernel kernel;
  std::vector<Argument> arguments;
  CompiledEpilogue epilogue;
};

/// A task is all the channels of a few neighbouring windows.
class DepthwiseStep : public Step {
 public:
  DepthwiseStep(const CompiledDepthwise& compiled, std::span<const int64_t> symbols)
      : compiled_(compiled),
        epilogue_(compiled.epilogue, symbols),
        windows_(*compiled.kernel.convolution, evaluate(compiled.kernel.a.shape, symbols), symbols),
        rows_(epilogue_.extents()[0]),
        channels_(epilogue_.extents()[1]),
        block_columns_(std::min(channels_, round_up(even_part(channels_, most_columns), 2 * lane_group))),
        block_rows_(even_part(windows_.axes().back().length, block_elements / block_columns_)) {
    // Short lines go several to a block.
    block_rows_ *= block_elements / block_columns_ / block_rows_;
    epilogue_.place(layout_, block_rows_);
    sums_at_ = layout_.reserve((block_rows_ * block_columns_ + lane_group) * sizeof(float));
    taps_at_ = layout_.reserve(block_rows_ * windows_.places() * sizeof(DepthwiseRun::Tap));
    runs_at_ = layout_.reserve(block_rows_ * sizeof(DepthwiseRun));
  }

  Demand demand() const override {
    return {.tasks = divide_up(rows_, block_rows_),
            .batch = 16,
            .cycles = static_cast<double>(rows_ * channels_ * (windows_.places() + 8)) / 12,
            .scratch_bytes = layout_.bytes()};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    const ProductKernel& kernel = compiled_.kernel;
    const auto data_of = [&](const View& view) {
      return static_cast<const float*>(buffers[compiled_.arguments[view.argument].buffer]);
    };
    EpilogueRunner epilogue(epilogue_, buffers, scratch);
    for (int64_t task = first; task < last; ++task) {
      const int64_t row = task * block_rows_;
      const int64_t rows = std::min(block_rows_, rows_ - row);
      const std::span<const DepthwiseRun> runs = list_runs(scratch, row, rows);
      for (int64_t next = 0; next < channels_; next += block_columns_) {
        // A last block that is narrower than a vector takes some channels again.
        const int64_t column = std::min(next, channels_ - lane_group);
        const int64_t columns = std::min(block_columns_, channels_ - column);
        auto* sums = part_at<float>(scratch, sums_at_);
        const std::optional<Finish> finish = epilogue.finish_at(row, column);
        routine_({runs, data_of(kernel.a) + column, windows_.step(), data_of(kernel.b) + column,
                  kernel.bias ? data_of(*kernel.bias) + column : nullptr,
                  finish.value_or(Finish{.output = sums, .pitch = columns}), columns});
        if (!finish) epilogue.run({row, rows, column, columns}, {sums, columns});
      }
    }
  }

 private:
  std::span<const DepthwiseRun> list_runs(std::byte* scratch, int64_t first_row, int64_t rows) const {
    auto* runs = part_at<DepthwiseRun>(scratch, runs_at_);
    auto* taps = part_at<DepthwiseRun::Tap>(scratch, taps_at_);
    size_t count = 0;
    for (int64_t row = first_row; row < first_row + rows; row += runs[count++].windows) {
      const Windows::Run run = windows_.run_at(row, first_row + rows);
      const DepthwiseRun::Tap* first_tap = taps;
      windows_.for_each_place(run, [&](int64_t place, int64_t offset) {
        *taps++ = {offset, place * channels_};
      });
      runs[count] = {run.rows, {first_tap, taps}};
    }
    return {runs, count};
  }

  const CompiledDepthwise& compiled_;
  void (*routine_)(const DepthwiseBlock&) = convolution_routines().depthwise;
  Epilogue epilogue_;
  Windows windows_;
  int64_t rows_;
  int64_t channels_;
  int64_t block_columns_;
  int64_t block_rows_;
  ScratchLayout layout_;
  int64_t sums_at_ = 0;
  int64_t taps_at_ = 0;
  int64_t runs_at_ = 0;
};

}  // namespace

bool suits_depthwise_kernel(const Node& node) {
  return node.is<op::Conv>() && node.inputs[0]->size(-1) == node.as<op::Conv>()->groups &&
         node.size(-1) == node.inputs[0]->size(-1) && node.size(-1).constant() >= lane_group &&
         std::ranges::all_of(node.inputs, [](Value input) { return input->dtype() == DType::Float32; });
}

bool is_depthwise(const ProductKernel& kernel) {
  return kernel.convolution && kernel.convolution->groups > 1 &&
         kernel.extents[1] == kernel.convolution->groups;
}

StepMaker compile_depthwise(const ProductKernel& kernel, const std::vector<Argument>& arguments) {
  return [compiled = CompiledDepthwise{kernel, arguments, {kernel, arguments, DType::Float32}}](
             auto symbols, int /*threads*/) { return std::make_unique<DepthwiseStep>(compiled, symbols); };
}

}  // namespace roost::cpu
