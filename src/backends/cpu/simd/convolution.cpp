#include "backends/cpu/simd/convolution.h"

#include <algorithm>
#include <array>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

constexpr FloatTag tag;
constexpr int64_t lanes = hn::MaxLanes(tag);

HWY_INLINE Floats load(const float* from) { return hn::LoadU(tag, from); }
HWY_INLINE void store(float* to, Floats x) { hn::StoreU(x, tag, to); }

/// `Vectors` vectors at a time. The last overlap the ones before them, rather than reaching past the row.
template <int Vectors, class Tag>
void finish_rows(Tag part, const Finish finish, Rows<const float> sums, int64_t rows, int64_t columns) {
  const auto width = static_cast<int64_t>(hn::MaxLanes(part));
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t next = 0; next < columns; next += Vectors * width) {
      const int64_t column = std::min(next, columns - Vectors * width);
      hn::Vec<Tag> run[1][Vectors];
#pragma GCC unroll 4
      for (int i = 0; i < Vectors; ++i)
        run[0][i] = hn::LoadU(part, sums.data + row * sums.pitch + column + i * width);
      finish_sums(part, run, finish, row, column);
    }
  }
}

void finish_block(const Finish& finish, Rows<const float> sums, int64_t rows, int64_t columns) {
  if (columns >= 4 * lanes) return finish_rows<4>(tag, finish, sums, rows, columns);
  if (columns >= lanes) return finish_rows<1>(tag, finish, sums, rows, columns);
  finish_rows<1>(hn::CappedTag<float, 1>(), finish, sums, rows, columns);
}

/// `Height` windows from `window` of the run on, which are the block's from `row` on.
template <int Height, int Vectors>
void sum_windows(const DepthwiseBlock& block, const DepthwiseRun& run, int64_t window, int64_t row) {
  const int64_t step = block.window_step;
  const int64_t channels = block.channels;
  const float* image = block.image + window * step;
  const Finish finish = block.finish;
  for (int64_t next = 0; next < channels; next += Vectors * lanes) {
    const int64_t channel = std::min(next, channels - Vectors * lanes);
    Floats sums[Height][Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Vectors; ++i) {
      const Floats start = block.bias != nullptr ? load(block.bias + channel + i * lanes) : splat(0);
#pragma GCC unroll 8
      for (int y = 0; y < Height; ++y) sums[y][i] = start;
    }
    const float* weights = block.weights + channel;
    for (const DepthwiseRun::Tap& tap : run.taps) {
      const float* pixel = image + tap.image + channel;
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) {
        const Floats weight = load(weights + tap.weight + i * lanes);
#pragma GCC unroll 8
        for (int y = 0; y < Height; ++y)
          sums[y][i] = hn::MulAdd(load(pixel + y * step + i * lanes), weight, sums[y][i]);
      }
    }
    finish_sums(tag, sums, finish, row, channel);
  }
}

template <int Vectors>
void sum_runs(const DepthwiseBlock& block) {
  static constexpr decltype(&sum_windows<1, 1>) by_height[] = {
      sum_windows<1, Vectors>, sum_windows<2, Vectors>, sum_windows<3, Vectors>};
  constexpr int64_t tallest = std::size(by_height);
  int64_t row = 0;
  for (const DepthwiseRun& run : block.runs) {
    for (int64_t window = 0; window < run.windows; window += tallest)
      by_height[std::min(tallest, run.windows - window) - 1](block, run, window, row + window);
    row += run.windows;
  }
}

void depthwise(const DepthwiseBlock& block) {
  (block.channels >= 4 * lanes ? sum_runs<4> : sum_runs<1>)(block);
}

// Winograd's three transforms along one axis, at the points 0, 1, -1, 2, -2 and infinity.

HWY_INLINE void transform_inputs(const Floats* d, Floats* out) {
  const Floats even_one = hn::MulAdd(splat(-4), d[2], d[4]);
  const Floats odd_one = hn::MulAdd(splat(-4), d[1], d[3]);
  const Floats even_two = d[4] - d[2];
  const Floats odd_two = d[3] - d[1];
  out[0] = hn::MulAdd(splat(4), d[0] - d[2], even_two);
  out[1] = even_one + odd_one;
  out[2] = even_one - odd_one;
  out[3] = hn::MulAdd(splat(2), odd_two, even_two);
  out[4] = hn::NegMulAdd(splat(2), odd_two, even_two);
  out[5] = hn::MulAdd(splat(-4), odd_two, d[5] - d[3]);
}

/// Without the factors 1/4, -1/6, -1/6, 1/24, 1/24 and 1, which the far fewer products take.
HWY_INLINE void transform_taps(const Floats* g, Floats* out) {
  const Floats even_one = g[0] + g[2];
  const Floats even_two = hn::MulAdd(splat(4), g[2], g[0]);
  out[0] = g[0];
  out[1] = even_one + g[1];
  out[2] = even_one - g[1];
  out[3] = hn::MulAdd(splat(2), g[1], even_two);
  out[4] = hn::NegMulAdd(splat(2), g[1], even_two);
  out[5] = g[2];
}

HWY_INLINE void transform_products(const Floats* m, Floats* out) {
  const Floats even_one = (m[1] + m[2]) * splat(-1.0F / 6);
  const Floats odd_one = (m[1] - m[2]) * splat(-1.0F / 6);
  const Floats even_two = (m[3] + m[4]) * splat(1.0F / 24);
  const Floats odd_two = (m[3] - m[4]) * splat(1.0F / 12);
  out[0] = hn::MulAdd(splat(0.25F), m[0], even_one + even_two);
  out[1] = odd_one + odd_two;
  out[2] = hn::MulAdd(splat(4), even_two, even_one);
  out[3] = hn::MulAdd(splat(4), odd_two, odd_one) + m[5];
}

/// Transforms a square along both axes. `read(y, x)` and `write(y, x, vector)` move its places.
template <int From, int To, void (*along)(const Floats*, Floats*), class Read, class Write>
HWY_INLINE void transform_square(Read read, Write write) {
  Floats columns[From][To];
#pragma GCC unroll 6
  for (int x = 0; x < From; ++x) {
    Floats column[From];
#pragma GCC unroll 6
    for (int y = 0; y < From; ++y) column[y] = read(y, x);
    along(column, columns[x]);
  }
#pragma GCC unroll 6
  for (int y = 0; y < To; ++y) {
    Floats row[From];
    Floats result[To];
#pragma GCC unroll 6
    for (int x = 0; x < From; ++x) row[x] = columns[x][y];
    along(row, result);
#pragma GCC unroll 6
    for (int x = 0; x < To; ++x) write(y, x, result[x]);
  }
}

void transform_tile(Rows<float> to, const float* const* pixels, int64_t first, int64_t count) {
  constexpr int side = winograd_inputs;
  for (int64_t i = 0; i < count; i += lanes) {
    transform_square<side, side, transform_inputs>(
        [&](int y, int x) HWY_ATTR { return load(pixels[y * side + x] + first + i); },
        [&](int y, int x, Floats value) HWY_ATTR { store(to.data + (y * side + x) * to.pitch + i, value); });
  }
}

template <int Line>
void transform_weight_line(Rows<float> to, Rows<const float> weights, int64_t count) {
  constexpr int side = winograd_inputs;
  for (int64_t i = 0; i < count; i += lanes) {
    transform_square<3, side, transform_taps>(
        [&](int y, int x) HWY_ATTR { return load(weights.data + (y * 3 + x) * weights.pitch + i); },
        [&](int y, int x, Floats value) HWY_ATTR {
          if (y == Line) store(to.data + x * to.pitch + i, value);
        });
  }
}

void transform_weights(Rows<float> to, Rows<const float> weights, int64_t count, int64_t line) {
  static constexpr decltype(&transform_weight_line<0>) by_line[] = {
      transform_weight_line<0>, transform_weight_line<1>, transform_weight_line<2>,
      transform_weight_line<3>, transform_weight_line<4>, transform_weight_line<5>};
  by_line[line](to, weights, count);
}

void transform_back(float* to, Strides pixels, Rows<const float> products, const float* bias, int64_t count) {
  constexpr int side = winograd_inputs;
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats addend = load(bias + i);
    transform_square<side, winograd_results, transform_products>(
        [&](int y, int x) HWY_ATTR { return load(products.data + (y * side + x) * products.pitch + i); },
        [&](int y, int x, Floats value)
            HWY_ATTR { store(to + y * pixels.row + x * pixels.column + i, value + addend); });
  }
}

}  // namespace

ConvolutionRoutines find_convolution() {
  return {finish_block, depthwise, transform_tile, transform_weights, transform_back};
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_convolution);

ConvolutionRoutines convolution_routines() { return HWY_DYNAMIC_DISPATCH(find_convolution)(); }

}  // namespace roost::cpu
#endif
