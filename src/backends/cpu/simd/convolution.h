#pragma once

#include <limits>
#include <span>

#include "backends/cpu/simd/routines.h"

namespace roost::cpu {

struct Limits {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// output = clamp(sum * scale + shift + residual), less the steps whose pointers are null.
struct Finish {
  float* output = nullptr;
  const float* residual = nullptr;
  /// Of those two.
  int64_t pitch = 0;
  /// One for each column.
  const float* scale = nullptr;
  const float* shift = nullptr;
  Limits limits = {};

  Finish at(int64_t row, int64_t column) const {
    const auto moved = [](auto* pointer, int64_t offset) {
      return pointer != nullptr ? pointer + offset : nullptr;
    };
    return {moved(output, row * pitch + column),
            moved(residual, row * pitch + column),
            pitch,
            moved(scale, column),
            moved(shift, column),
            limits};
  }
};

/// Neighbouring windows of a depthwise convolution.
struct DepthwiseRun {
  /// Offsets for one place of the first window.
  struct Tap {
    int64_t image;
    int64_t weight;
  };
  int64_t windows;
  std::span<const Tap> taps;
};

/// A row of results for each window of the runs, and at least `lane_group` channels.
struct DepthwiseBlock {
  std::span<const DepthwiseRun> runs;
  const float* image;
  int64_t window_step;
  const float* weights;
  /// May be null.
  const float* bias;
  Finish finish;
  int64_t channels;
};

/// The sides of a tile of Winograd's convolution.
constexpr int winograd_inputs = 6;
constexpr int winograd_results = 4;

struct ConvolutionRoutines {
  void (*finish)(const Finish& finish, Rows<const float> sums, int64_t rows, int64_t columns);
  void (*depthwise)(const DepthwiseBlock& block);

  /// Winograd's transforms work on `count` tiles at once, a multiple of `lane_group`, which are the columns
  /// of their operands. The places in a tile are the rows.
  void (*transform_tile)(Rows<float> to, const float* const* pixels, int64_t first, int64_t count);
  /// One line of places at a time, so that they stay in the first-level cache.
  void (*transform_weights)(Rows<float> to, Rows<const float> weights, int64_t count, int64_t line);
  /// `pixels` are the strides down and across the result.
  void (*transform_back)(float* to, Strides pixels, Rows<const float> products, const float* bias,
                         int64_t count);
};
ConvolutionRoutines convolution_routines();

}  // namespace roost::cpu
