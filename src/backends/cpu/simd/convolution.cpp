#include "backends/cpu/simd/convolution.h"

#include <algorithm>
#include <array>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

constexpr FloatTag tag;
constexpr int64_t lanes = hn::MaxLanes(tag);

HWY_INLINE Floats load(const float* from) { return hn::LoadU(tag, from); }
HWY_INLINE void store(float* to, Floats x) { hn::StoreU(x, tag, to); }

template <bool Scales, bool Shifts, bool Adds, class Tag>
HWY_INLINE void finish_with(Tag part, const Finish finish, Rows<const float> sums, int64_t rows,
                            int64_t columns) {
  const auto width = static_cast<int64_t>(hn::MaxLanes(part));
  const auto low = hn::Set(part, finish.limits.low);
  const auto high = hn::Set(part, finish.limits.high);
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = sums.data + row * sums.pitch;
    const int64_t start = row * finish.pitch;
#pragma GCC unroll 2
    for (int64_t next = 0; next < columns; next += width) {
      // The last vector overlaps the one before it, rather than reaching past the row.
      const int64_t i = std::min(next, columns - width);
      auto x = hn::LoadU(part, from + i);
      if constexpr (Scales) x = x * hn::LoadU(part, finish.scale + i);
      if constexpr (Shifts) x = x + hn::LoadU(part, finish.shift + i);
      if constexpr (Adds) x = x + hn::LoadU(part, finish.residual + start + i);
#if HWY_ARCH_X86
      // These give their second operand if either is NaN.
      x = hn::Min(high, hn::Max(low, x));
#else
      x = hn::IfThenElse(x < low, low, x);
      x = hn::IfThenElse(x > high, high, x);
#endif
      hn::StoreU(x, part, finish.output + start + i);
    }
  }
}

template <bool Scales, bool Shifts, bool Adds>
void finish_steps(const Finish& finish, Rows<const float> sums, int64_t rows, int64_t columns) {
  if (columns >= lanes) return finish_with<Scales, Shifts, Adds>(tag, finish, sums, rows, columns);
  finish_with<Scales, Shifts, Adds>(hn::CappedTag<float, 1>(), finish, sums, rows, columns);
}

void finish_block(const Finish& finish, Rows<const float> sums, int64_t rows, int64_t columns) {
  static constexpr decltype(&finish_block) by_steps[] = {
      finish_steps<false, false, false>, finish_steps<false, false, true>, finish_steps<false, true, false>,
      finish_steps<false, true, true>,   finish_steps<true, false, false>, finish_steps<true, false, true>,
      finish_steps<true, true, false>,   finish_steps<true, true, true>};
  by_steps[(finish.scale ? 4 : 0) + (finish.shift ? 2 : 0) + (finish.residual ? 1 : 0)](finish, sums, rows,
                                                                                        columns);
}

/// `Height` windows by `Vectors` vectors of channels at a time.
template <int Height, int Vectors>
HWY_INLINE void sum_windows(const DepthwiseBlock& block, std::span<const DepthwiseRun::Tap> taps,
                            const float* image, float* to) {
  const int64_t step = block.window_step;
  for (int64_t next = 0; next < block.channels; next += Vectors * lanes) {
    const int64_t channel = std::min(next, block.channels - Vectors * lanes);
    Floats sums[Height][Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Vectors; ++i) {
      const Floats start = block.bias != nullptr ? load(block.bias + channel + i * lanes) : splat(0);
#pragma GCC unroll 8
      for (int row = 0; row < Height; ++row) sums[row][i] = start;
    }
    for (const DepthwiseRun::Tap& tap : taps) {
      const float* pixel = image + tap.image + channel;
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) {
        const Floats weight = load(block.weights + tap.weight + channel + i * lanes);
#pragma GCC unroll 8
        for (int row = 0; row < Height; ++row)
          sums[row][i] = hn::MulAdd(load(pixel + row * step + i * lanes), weight, sums[row][i]);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row) {
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i)
        store(to + row * block.sums.pitch + channel + i * lanes, sums[row][i]);
    }
  }
}

void depthwise(const DepthwiseBlock& given) {
  constexpr int narrow = std::min<int>(2, lane_group / lanes);
  constexpr int tall = 5;
  const DepthwiseBlock block = given;
  float* to = block.sums.data;
  for (const auto& [windows, taps] : block.runs) {
    for (int64_t next = 0; next < windows; next += windows >= tall ? tall : 1) {
      const int64_t window = windows >= tall ? std::min(next, windows - tall) : next;
      const float* image = block.image + window * block.window_step;
      float* sums = to + window * block.sums.pitch;
      if (windows >= tall) {
        sum_windows<tall, narrow>(block, taps, image, sums);
      } else if (block.channels >= 4 * lanes) {
        sum_windows<1, 4>(block, taps, image, sums);
      } else {
        sum_windows<1, narrow>(block, taps, image, sums);
      }
    }
    to += windows * block.sums.pitch;
  }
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

void transform_tile(Rows<float> to, const float* const* pixels, int64_t count) {
  constexpr int side = winograd_inputs;
  for (int64_t next = 0; next < count; next += lanes) {
    const int64_t i = std::min(next, count - lanes);
    transform_square<side, side, transform_inputs>(
        [&](int y, int x) HWY_ATTR { return load(pixels[y * side + x] + i); },
        [&](int y, int x, Floats value) HWY_ATTR { store(to.data + (y * side + x) * to.pitch + i, value); });
  }
}

void transform_weights(Rows<float> to, Rows<const float> weights, int64_t count) {
  constexpr int side = winograd_inputs;
  for (int64_t i = 0; i < count; i += lanes) {
    transform_square<3, side, transform_taps>(
        [&](int y, int x) HWY_ATTR { return load(weights.data + (y * 3 + x) * weights.pitch + i); },
        [&](int y, int x, Floats value) HWY_ATTR { store(to.data + (y * side + x) * to.pitch + i, value); });
  }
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
