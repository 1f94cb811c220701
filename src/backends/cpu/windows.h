#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/interpreter.h"

namespace roost::cpu {

/// Where a convolution's windows lie in its dense image. They are the rows of a matrix that is never made
/// whole, with a column for each place in the window and each channel of a group.
class Windows {
 public:
  static constexpr size_t most_axes = 3;

  struct Axis {
    int64_t extent = 1;
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t before = 0;
    int64_t length = 1;
  };

  /// Neighbouring windows that have the same places in the padding.
  struct Run {
    int64_t first_row = 0;
    int64_t rows = 0;
    int64_t image = 0;
    /// The position of the first window's first place.
    std::array<int64_t, most_axes> origin = {};
  };

  Windows(const op::Conv& conv, const Extents& image, std::span<const int64_t> symbols);

  /// Leading axes that the convolution lacks have size 1.
  const std::array<Axis, most_axes>& axes() const { return axes_; }
  int64_t places() const { return axes_[0].size * axes_[1].size * axes_[2].size; }
  /// In elements, between the windows of a run.
  int64_t step() const { return axes_[2].stride * channels_; }

  /// The longest run that starts at `row` and ends by `end`.
  Run run_at(int64_t row, int64_t end) const;

  /// Calls `visit(place, offset)` for each place of the run's first window that is not padding, in order.
  template <class Visit>
  void for_each_place(const Run& run, Visit visit) const {
    const auto& [depth, height, width] = axes_;
    const auto is_inside = [](int64_t position, const Axis& axis) {
      return position >= 0 && position < axis.extent;
    };
    for (int64_t i = 0, z = run.origin[0]; i < depth.size; ++i, z += depth.dilation) {
      for (int64_t j = 0, y = run.origin[1]; j < height.size && is_inside(z, depth);
           ++j, y += height.dilation) {
        const int64_t line = ((run.image * depth.extent + z) * height.extent + y) * width.extent;
        for (int64_t k = 0, x = run.origin[2]; k < width.size && is_inside(y, height);
             ++k, x += width.dilation) {
          if (is_inside(x, width)) visit((i * height.size + j) * width.size + k, (line + x) * channels_);
        }
      }
    }
  }

  /// Covers a block of the matrix with calls of `visit(piece, offset)`. A piece is padding if it has no
  /// offset. Otherwise its rows are dense in the image, and `step()` apart.
  template <class Visit>
  void for_each_piece(const Tile& block, int64_t group, Visit visit) const {
    for (int64_t row = block.first_row, end = row + block.rows; row < end;) {
      const Run run = run_at(row, end);
      const auto emit = [&](int64_t from, int64_t to, std::optional<int64_t> offset) {
        const int64_t first = std::max(from, block.first_column);
        const int64_t last = std::min(to, block.first_column + block.columns);
        if (offset) *offset += first - from + group * group_channels_;
        if (first < last) visit(Tile{row, run.rows, first, last - first}, offset);
      };
      // Places that follow each other in the image too make one piece.
      int64_t from = 0;
      int64_t to = 0;
      int64_t start = 0;
      for_each_place(run, [&](int64_t place, int64_t offset) {
        const int64_t column = place * group_channels_;
        if (column != to || offset != start + to - from) {
          emit(from, to, start);
          emit(to, column, std::nullopt);
          from = column;
          start = offset;
        }
        to = column + group_channels_;
      });
      emit(from, to, start);
      emit(to, places() * group_channels_, std::nullopt);
      row += run.rows;
    }
  }

 private:
  std::array<Axis, most_axes> axes_;
  int64_t channels_;
  int64_t group_channels_;
};

}  // namespace roost::cpu
