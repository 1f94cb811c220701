#include <algorithm>

#include <optional>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/operand.h"
#include "backends/cpu/windows.h"
#include "core/fail.h"

namespace roost::cpu {
namespace {

// A block of `a` this large stays in the second-level cache, beside its sums, while panels stream past.
constexpr int64_t most_rows = 144;
constexpr int64_t most_depth = 384;
constexpr int64_t most_columns = 128;

template <class T>
struct CompiledProduct {
  CompiledProduct(const ProductKernel& source, const std::vector<Argument>& kernel_arguments, DType sums)
      : kernel(source),
        arguments(kernel_arguments),
        epilogue(kernel, arguments, sums),
        reader(arguments[kernel.a.argument].dtype, sums),
        bias_reader(kernel.bias ? arguments[kernel.bias->argument].dtype : sums, sums) {
    const std::optional<op::Panels>& panels = kernel.attributes.panels;
    if (panels && panels->width != routine.panel_width) {
      fail<UnsupportedError>("a packed matrix on this CPU: expected panels {} wide, found {}",
                             routine.panel_width, panels->width);
    }
  }

  ProductKernel kernel;
  std::vector<Argument> arguments;
  CompiledEpilogue epilogue;
  BlockReader reader;
  BlockReader bias_reader;
  ProductRoutine<T> routine = product_routine<T>();
};

/// A task is one panel's width of one block of rows of one matrix.
template <class T>
class ProductStep : public Step {
 public:
  ProductStep(const CompiledProduct<T>& compiled, std::span<const int64_t> symbols)
      : routine_(compiled.routine),
        width_(routine_.panel_width),
        is_packed_(compiled.kernel.attributes.panels.has_value()),
        epilogue_(compiled.epilogue, symbols),
        a_(compiled.kernel.a, compiled.arguments[compiled.kernel.a.argument], compiled.reader, symbols),
        b_(compiled.kernel.b, compiled.arguments[compiled.kernel.b.argument], compiled.reader, symbols),
        leading_(epilogue_.extents().begin(), epilogue_.extents().end() - 2),
        rows_(epilogue_.extents()[leading_.size()]),
        columns_(epilogue_.extents().back()),
        depth_(compiled.kernel.convolution ? b_.shape[1] : a_.shape.back()),
        panels_(divide_up(columns_, width_)),
        group_panels_(compiled.kernel.convolution ? panels_ / compiled.kernel.convolution->groups : panels_),
        block_rows_(even_part(rows_, most_rows)),
        block_depth_(even_part(depth_, most_depth * 16 / std::clamp<int64_t>(width_, 16, 32))),
        row_blocks_(divide_up(rows_, block_rows_)) {
    if (const auto& bias = compiled.kernel.bias) {
      bias_.emplace(*bias, compiled.arguments[bias->argument], compiled.bias_reader, symbols);
    }
    if (const auto& conv = compiled.kernel.convolution) windows_.emplace(*conv, a_.shape, symbols);
    epilogue_.place(layout_, block_rows_);
    sums_at_ = layout_.reserve((block_rows_ * most_columns + lane_group) * sizeof(T));
    bias_at_ = layout_.reserve(most_columns * sizeof(T));
    a_at_ = layout_.reserve(!windows_ && a_.is_ready(a_steps()) ? 0 : block_rows_ * block_depth_ * sizeof(T));
    b_at_ = layout_.reserve(block_depth_ * width_ * sizeof(T));
  }

  Demand demand() const override {
    int64_t matrices = 1;
    for (int64_t extent : leading_) matrices *= extent;
    // Reading `b` from memory costs about as much as multiplying it by 16 rows.
    const auto sums = static_cast<double>(matrices * (rows_ + 16) * panels_ * width_);
    return {.tasks = matrices * row_blocks_ * panels_,
            .batch = std::max(most_columns / width_, row_blocks_ * matrices / 256),
            .cycles = sums * static_cast<double>(depth_ + 8) / 16,
            .scratch_bytes = layout_.bytes()};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    EpilogueRunner epilogue(epilogue_, buffers, scratch);
    while (first < last) {
      const int64_t panel = first % panels_;
      const int64_t count =
          std::min({last - first, group_panels_ - panel % group_panels_, most_columns / width_});
      const int64_t matrix = first / panels_ / row_blocks_;
      const int64_t row = first / panels_ % row_blocks_ * block_rows_;
      const Tile block{row, std::min(block_rows_, rows_ - row), panel * width_,
                       std::min(count * width_, columns_ - panel * width_)};
      const Rows<T> sums{part_at<T>(scratch, sums_at_), count * width_};
      // Whole panels may be finished as they are multiplied.
      const std::optional<Finish> finish = epilogue.finish_at(matrix * rows_ + row, block.first_column);
      multiply(buffers, scratch, matrix, block, sums, finish);
      const int64_t done = finish ? block.columns / width_ * width_ : 0;

      if (done < block.columns) {
        epilogue.run({matrix * rows_ + row, block.rows, block.first_column + done, block.columns - done},
                     {sums.data + done, sums.pitch});
      }
      first += count;
    }
  }

 private:
  static Strides last_two(const Extents& strides) { return {strides[strides.size() - 2], strides.back()}; }
  Strides a_steps() const { return last_two(a_.strides); }

  int64_t matrix_offset(const Operand<T>& operand, int64_t matrix) const {
    int64_t offset = 0;
    for (size_t axis = leading_.size(); axis-- > 0; matrix /= leading_[axis]) {
      offset += matrix % leading_[axis] * operand.strides[axis];
    }
    return offset;
  }

  void multiply(void* const* buffers, std::byte* scratch, int64_t matrix, const Tile& block, Rows<T> sums,
                const std::optional<Finish>& finish) const {
    const T* bias = nullptr;
    if (bias_) {
      const int64_t stride = bias_->strides.back();
      const Rows<T> spare{part_at<T>(scratch, bias_at_), sums.pitch};
      bias =
          bias_->block(buffers, block.first_column * stride, {0, stride}, 1, block.columns, spare, sums.pitch)
              .data;
    }

    const int64_t b_offset = is_packed_ ? 0 : matrix_offset(b_, matrix);
    // With no depth there is still one round, which writes the bias or zeros.
    for (int64_t k = 0; k == 0 || k < depth_; k += block_depth_) {
      PanelProduct<T> product{
          .rows = block.rows, .depth = std::min(block_depth_, depth_ - k), .a = {}, .b = {}, .c = {}};
      product.a =
          left_block(buffers, matrix, block, k, product.depth, {part_at<T>(scratch, a_at_), block_depth_});
      for (int64_t done = 0; done < block.columns; done += width_) {
        const int64_t column = block.first_column + done;
        product.b = panel(buffers, b_offset, k, product.depth, column, part_at<T>(scratch, b_at_));
        product.c = {sums.data + done, sums.pitch};
        if (k > 0) {
          product.start = {product.c.data, sums.pitch};
        } else if (bias != nullptr) {
          product.start = {bias + done, 0};
        }
        if (is_packed_)
          product.upcoming = static_cast<const T*>(b_.address(buffers, upcoming(block, k, column)));
        const bool finishes = finish && k + block_depth_ >= depth_ && done + width_ <= block.columns;
        const Finish own = finishes ? finish->at(0, done) : Finish{};
        product.finish = finishes ? &own : nullptr;
        routine_.multiply(product);
      }
    }
  }

  /// The block's rows of `a`, from column `k` on. Those of a convolution are copied out of the image.
  Rows<const T> left_block(void* const* buffers, int64_t matrix, const Tile& block, int64_t k, int64_t depth,
                           Rows<T> spare) const {
    if (!windows_) {
      const int64_t offset =
          matrix_offset(a_, matrix) + block.first_row * a_steps().row + k * a_steps().column;
      return a_.block(buffers, offset, a_steps(), block.rows, depth, spare, depth);
    }
    const int64_t group = block.first_column / width_ / group_panels_;
    windows_->for_each_piece(
        {block.first_row, block.rows, k, depth}, group,
        [&](const Tile& piece, std::optional<int64_t> offset) {
          const Rows<T> to{
              spare.data + (piece.first_row - block.first_row) * spare.pitch + piece.first_column - k,
              spare.pitch};
          a_.copy(to, piece.columns, a_.address(buffers, offset.value_or(0)), {windows_->step(), 1},
                  piece.rows, offset ? piece.columns : 0);
        });
    return {spare.data, spare.pitch};
  }

  int64_t packed_offset(int64_t k, int64_t column) const { return column * depth_ + k * width_; }

  /// The offset of the part of a packed `b` that is most likely to be read after the one at (k, column).
  int64_t upcoming(const Tile& block, int64_t k, int64_t column) const {
    const int64_t next = column + width_;
    if (next < block.first_column + block.columns) return packed_offset(k, next);
    if (k + block_depth_ < depth_) return packed_offset(k + block_depth_, block.first_column);
    return packed_offset(0, next < columns_ ? next : 0);
  }

  /// `depth` rows of `b` from (k, column) on, one panel wide.
  Rows<const T> panel(void* const* buffers, int64_t offset, int64_t k, int64_t depth, int64_t column,
                      T* spare) const {
    if (is_packed_) {
      return b_.block(buffers, packed_offset(k, column), {width_, 1}, depth, width_, {spare, width_}, width_);
    }
    const int64_t columns = std::min(width_, columns_ - column);
    const Strides steps = last_two(b_.strides);
    offset += k * steps.row + column * steps.column;
    // Rows that are far apart would evict each other, so they are copied unless they are read only once.
    if (rows_ <= register_rows)
      return b_.block(buffers, offset, steps, depth, columns, {spare, width_}, width_);
    b_.copy({spare, width_}, width_, b_.address(buffers, offset), steps, depth, columns);
    return {spare, width_};
  }

  ProductRoutine<T> routine_;
  int64_t width_;
  bool is_packed_;
  Epilogue epilogue_;
  Operand<T> a_;
  Operand<T> b_;
  std::optional<Operand<T>> bias_;
  std::optional<Windows> windows_;
  Extents leading_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t panels_;
  int64_t group_panels_;
  int64_t block_rows_;
  int64_t block_depth_;
  int64_t row_blocks_;
  ScratchLayout layout_;
  int64_t sums_at_ = 0;
  int64_t bias_at_ = 0;
  int64_t a_at_ = 0;
  int64_t b_at_ = 0;
};

template <class T>
StepMaker compile_product(const ProductKernel& kernel, const std::vector<Argument>& arguments, DType sums) {
  return [compiled = CompiledProduct<T>(kernel, arguments, sums)](auto symbols, int /*threads*/) {
    return std::make_unique<ProductStep<T>>(compiled, symbols);
  };
}

}  // namespace

StepMaker compile_kernel(const ProductKernel& kernel, const std::vector<Argument>& arguments) {
  if (is_depthwise(kernel)) return compile_depthwise(kernel, arguments);
  if (suits_winograd(kernel, arguments)) return compile_winograd(kernel, arguments);
  const DType sums = arithmetic_type(arguments[kernel.a.argument].dtype);
  return (sums == DType::Float64 ? compile_product<double> : compile_product<float>)(kernel, arguments, sums);
}

}  // namespace roost::cpu
