#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "backends/cpu/operand.h"
#include "backends/cpu/step.h"

namespace roost::cpu {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// A task's queries share each packed block of keys and values. They meet it a strip at a time, so that the
// scores stay in the first-level cache and little is computed above a causal diagonal.
constexpr int64_t most_queries = 192;
constexpr int64_t most_keys = 256;
constexpr int64_t strip_rows = 24;

struct CompiledAttention {
  CompiledAttention(const AttentionKernel& source, const std::vector<Argument>& kernel_arguments)
      : kernel(source),
        arguments(kernel_arguments),
        dtype(arguments[kernel.q.argument].dtype),
        mask_dtype(kernel.mask ? arguments[kernel.mask->argument].dtype : DType::Bool),
        q_reader(dtype, DType::Float32),
        k_reader(arguments[kernel.k.argument].dtype, DType::Float32),
        v_reader(arguments[kernel.v.argument].dtype, DType::Float32),
        mask_reader(mask_dtype, mask_dtype == DType::Bool ? DType::Bool : DType::Float32),
        narrow(convert_routine(DType::Float32, dtype)) {}

  AttentionKernel kernel;
  std::vector<Argument> arguments;
  DType dtype;
  DType mask_dtype;
  BlockReader q_reader;
  BlockReader k_reader;
  BlockReader v_reader;
  BlockReader mask_reader;
  MapRoutine narrow;
  ProductRoutine<float> product = product_routine<float>();
  SoftmaxRoutines softmax = softmax_routines();
};

/// A task is a block of one head's queries. It takes the keys a block at a time, with a running softmax.
class AttentionStep : public Step {
 public:
  AttentionStep(const CompiledAttention& compiled, std::span<const int64_t> symbols, int threads)
      : compiled_(compiled),
        kernel_(compiled.kernel),
        q_(kernel_.q, compiled.arguments[kernel_.q.argument], compiled.q_reader, symbols),
        k_(kernel_.k, compiled.arguments[kernel_.k.argument], compiled.k_reader, symbols),
        v_(kernel_.v, compiled.arguments[kernel_.v.argument], compiled.v_reader, symbols),
        width_(compiled.product.panel_width),
        queries_(q_.shape[1]),
        heads_(q_.shape[2]),
        depth_(q_.shape[3]),
        keys_(k_.shape[1]),
        features_(v_.shape[3]),
        result_pitch_(padded(features_)),
        causal_offset_(kernel_.attributes.causal_offset.value_or(keys_).evaluate(symbols)) {
    if (kernel_.mask) {
      const Argument& argument = compiled.arguments[kernel_.mask->argument];
      if (argument.dtype == DType::Bool) {
        keep_.emplace(*kernel_.mask, argument, compiled.mask_reader, symbols);
      } else {
        addends_.emplace(*kernel_.mask, argument, compiled.mask_reader, symbols);
      }
    }
    const int64_t parts = divide_up(threads, std::max<int64_t>(q_.shape[0] * heads_, 1));
    block_rows_ = std::clamp(round_up(divide_up(queries_, parts), strip_rows), strip_rows, most_queries);
    row_blocks_ = divide_up(queries_, block_rows_);

    const auto reserve = [&](int64_t floats) { return layout_.reserve(floats * sizeof(float)); };
    const int64_t block_keys = std::min(most_keys, padded(keys_));
    q_at_ = reserve(block_rows_ * depth_);
    k_at_ = reserve(block_keys * depth_);
    v_at_ = reserve(block_keys * result_pitch_);
    scores_at_ = reserve(strip_rows * block_keys);
    row_at_ = reserve(std::max(block_keys, result_pitch_));
    results_at_ = reserve(block_rows_ * result_pitch_);
    running_at_ = layout_.reserve(block_rows_ * sizeof(RunningSoftmax));
  }

  Demand demand() const override {
    const auto scores = static_cast<double>(q_.shape[0] * heads_ * (queries_ + 8) * padded(keys_));
    return {.tasks = q_.shape[0] * heads_ * row_blocks_,
            .batch = 4,
            .cycles = scores * static_cast<double>(depth_ + features_ + 32) / 16,
            .scratch_bytes = layout_.bytes()};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    for (int64_t task = first; task < last; ++task) {
      const int64_t query = task % row_blocks_ * block_rows_;
      const int64_t head = task / row_blocks_;
      attend(
          {buffers, scratch, head / heads_, head % heads_, query, std::min(block_rows_, queries_ - query)});
    }
  }

 private:
  struct Task {
    void* const* buffers;
    std::byte* scratch;
    int64_t batch;
    int64_t head;
    int64_t first_query;
    int64_t rows;

    float* floats(int64_t offset) const { return part_at<float>(scratch, offset); }
  };

  /// Keys [first, first + count), packed into panels with their values.
  struct KeyBlock {
    int64_t first;
    int64_t count;
  };

  int64_t padded(int64_t count) const { return round_up(count, std::max(width_, lane_group)); }

  /// How many of a block's keys a query sees.
  int64_t visible(int64_t query, KeyBlock block) const {
    return std::clamp<int64_t>(query + causal_offset_ + 1 - block.first, 0, block.count);
  }

  static int64_t offset(const Extents& strides, int64_t first, int64_t second, int64_t third) {
    return first * strides[0] + second * strides[1] + third * strides[2];
  }

  void attend(const Task& task) const {
    const Rows<const float> q =
        q_.block(task.buffers, offset(q_.strides, task.batch, task.first_query, task.head),
                 {q_.strides[1], q_.strides[3]}, task.rows, depth_, {task.floats(q_at_), depth_}, depth_);
    std::fill_n(part_at<RunningSoftmax>(task.scratch, running_at_), task.rows, RunningSoftmax{-infinity, 0});
    std::fill_n(task.floats(results_at_), task.rows * result_pitch_, 0.0F);

    const int64_t seen = visible(task.first_query + task.rows - 1, {0, keys_});
    for (int64_t key = 0; key < seen; key += most_keys) {
      const KeyBlock block{key, std::min(most_keys, seen - key)};
      pack(task, block);
      for (int64_t row = 0; row < task.rows; row += strip_rows) {
        attend_strip(task, {q.data + row * q.pitch, q.pitch}, row, block);
      }
    }
    if (kernel_.attributes.average_masked_rows) sum_values_into_masked_rows(task);
    for (int64_t row = 0; row < task.rows; ++row) finish(task, row);
  }

  void sum_values_into_masked_rows(const Task& task) const {
    const int64_t group = task.head / (heads_ / k_.shape[2]);
    auto* running = part_at<RunningSoftmax>(task.scratch, running_at_);
    const float* sums = nullptr;
    for (int64_t row = 0; row < task.rows; ++row) {
      if (running[row].sum != 0) continue;
      running[row].sum = static_cast<float>(keys_);
      float* result = task.floats(results_at_) + row * result_pitch_;
      if (sums != nullptr) {
        std::copy_n(sums, result_pitch_, result);
        continue;
      }
      std::fill_n(result, result_pitch_, 0.0F);
      for (int64_t key = 0; key < keys_; ++key) {
        const Rows<const float> values =
            v_.block(task.buffers, offset(v_.strides, task.batch, key, group), {0, v_.strides[3]}, 1,
                     features_, {task.floats(row_at_), result_pitch_}, result_pitch_);
        compiled_.softmax.scale(result, 1, values.data, result_pitch_);
      }
      sums = result;
    }
  }

  void pack(const Task& task, KeyBlock block) const {
    const int64_t group = task.head / (heads_ / k_.shape[2]);
    for (int64_t key = 0; key < block.count; key += width_) {
      k_.copy({task.floats(k_at_) + key * depth_, width_}, width_,
              k_.address(task.buffers, offset(k_.strides, task.batch, block.first + key, group)),
              {k_.strides[3], k_.strides[1]}, depth_, std::min(width_, block.count - key));
    }
    const int64_t values = offset(v_.strides, task.batch, block.first, group);
    for (int64_t feature = 0; feature < features_; feature += width_) {
      v_.copy({task.floats(v_at_) + feature * block.count, width_}, width_,
              v_.address(task.buffers, values + feature * v_.strides[3]), {v_.strides[1], v_.strides[3]},
              block.count, std::min(width_, features_ - feature));
    }
  }

  void attend_strip(const Task& task, Rows<const float> q, int64_t first_row, KeyBlock block) const {
    const int64_t rows = std::min(strip_rows, task.rows - first_row);
    const int64_t keys = visible(task.first_query + first_row + rows - 1, block);
    if (keys == 0) return;
    const Rows<float> scores{task.floats(scores_at_), padded(keys)};
    for (int64_t key = 0; key < keys; key += width_) {
      compiled_.product.multiply(
          {rows, depth_, q, {task.floats(k_at_) + key * depth_, width_}, {scores.data + key, scores.pitch}});
    }

    float* results = task.floats(results_at_) + first_row * result_pitch_;
    auto* running = part_at<RunningSoftmax>(task.scratch, running_at_) + first_row;
    const int64_t length = round_up(keys, lane_group);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t query = task.first_query + first_row + row;
      float* line = scores.data + row * scores.pitch;
      scale_and_mask(task, query, {block.first, keys}, line);
      std::fill(line + visible(query, block), line + length, -infinity);
      const float correction = compiled_.softmax.exponentiate(line, length, running[row]);
      if (block.first > 0)
        compiled_.softmax.scale(results + row * result_pitch_, correction, nullptr, result_pitch_);
    }

    for (int64_t feature = 0; feature < features_; feature += width_) {
      compiled_.product.multiply({.rows = rows,
                                  .depth = keys,
                                  .a = {scores.data, scores.pitch},
                                  .b = {task.floats(v_at_) + feature * block.count, width_},
                                  .c = {results + feature, result_pitch_},
                                  .start = {results + feature, result_pitch_}});
    }
  }

  template <class T>
  const T* mask_row(const Operand<T>& mask, const Task& task, int64_t query, KeyBlock block) const {
    const int64_t start = offset(mask.strides, task.batch, task.head, query) + block.first * mask.strides[3];
    const Rows<T> spare{part_at<T>(task.scratch, row_at_), block.count};
    const int64_t length = round_up(block.count, lane_group);
    return mask.block(task.buffers, start, {0, mask.strides[3]}, 1, block.count, spare, length).data;
  }

  void scale_and_mask(const Task& task, int64_t query, KeyBlock block, float* scores) const {
    const auto scale = static_cast<float>(kernel_.attributes.scale);
    const int64_t length = round_up(block.count, lane_group);
    if (keep_) return compiled_.softmax.keep(scores, scale, mask_row(*keep_, task, query, block), length);
    compiled_.softmax.scale(scores, scale, addends_ ? mask_row(*addends_, task, query, block) : nullptr,
                            length);
  }

  void finish(const Task& task, int64_t row) const {
    const float sum = part_at<RunningSoftmax>(task.scratch, running_at_)[row].sum;
    float* result = task.floats(results_at_) + row * result_pitch_;
    // With no keys at all, even a plain softmax leaves an empty sum of values.
    if (sum == 0 && (kernel_.attributes.zero_masked_rows || keys_ == 0)) {
      std::fill_n(result, features_, 0.0F);
    } else {
      compiled_.softmax.scale(result, 1 / sum, nullptr, result_pitch_);
    }
    const void* stored = result;
    if (compiled_.q_reader.converts()) {
      compiled_.narrow(task.floats(row_at_), result, result, result, features_);
      stored = task.floats(row_at_);
    }
    const Argument& output = compiled_.arguments[kernel_.output];
    const int64_t line = (task.batch * queries_ + task.first_query + row) * heads_ + task.head;
    std::memcpy(static_cast<std::byte*>(task.buffers[output.buffer]) + line * line_bytes_, stored,
                line_bytes_);
  }

  const CompiledAttention& compiled_;
  const AttentionKernel& kernel_;
  Operand<float> q_;
  Operand<float> k_;
  Operand<float> v_;
  std::optional<Operand<uint8_t>> keep_;
  std::optional<Operand<float>> addends_;
  int64_t width_;
  int64_t queries_;
  int64_t heads_;
  int64_t depth_;
  int64_t keys_;
  int64_t features_;
  int64_t result_pitch_;
  int64_t causal_offset_;
  int64_t line_bytes_ = features_ * element_bytes(compiled_.dtype);
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 0;
  ScratchLayout layout_;
  int64_t q_at_ = 0;
  int64_t k_at_ = 0;
  int64_t v_at_ = 0;
  int64_t scores_at_ = 0;
  int64_t row_at_ = 0;
  int64_t results_at_ = 0;
  int64_t running_at_ = 0;
};

}  // namespace

StepMaker compile_kernel(const AttentionKernel& kernel, const std::vector<Argument>& arguments) {
  return [compiled = CompiledAttention(kernel, arguments)](auto symbols, int threads) {
    return std::make_unique<AttentionStep>(compiled, symbols, threads);
  };
}

}  // namespace roost::cpu
