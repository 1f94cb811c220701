// Applies a Finish to sums that are still in registers. Highway includes this file once for each instruction
// set.
#if defined(ROOST_CPU_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ROOST_CPU_FINISH_INL_H
#undef ROOST_CPU_FINISH_INL_H
#else
#define ROOST_CPU_FINISH_INL_H
#endif

#include "backends/cpu/simd/convolution.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {

/// Keeps NaN.
template <class V>
HWY_INLINE V clamp_between(V x, V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  // These give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  x = hn::IfThenElse(x < low, low, x);
  return hn::IfThenElse(x > high, high, x);
#endif
}

/// For a block whose first element is at (row, column).
template <class Tag, int Height, int Vectors>
HWY_INLINE void finish_sums(Tag tag, hn::Vec<Tag> (&sums)[Height][Vectors], const Finish& finish, int64_t row,
                            int64_t column) {
  const auto width = static_cast<int64_t>(hn::MaxLanes(tag));
  const int64_t pitch = finish.pitch;
  const auto each = [&](auto step) HWY_ATTR {
#pragma GCC unroll 8
    for (int y = 0; y < Height; ++y) {
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) step(sums[y][i], y * pitch, i * width);
    }
  };
  if (const float* scale = finish.scale)
    each([&](auto& sum, int64_t, int64_t x) HWY_ATTR { sum = sum * hn::LoadU(tag, scale + column + x); });
  if (const float* shift = finish.shift)
    each([&](auto& sum, int64_t, int64_t x) HWY_ATTR { sum = sum + hn::LoadU(tag, shift + column + x); });
  if (finish.residual != nullptr) {
    const float* residual = finish.residual + row * pitch + column;
    each([&](auto& sum, int64_t y, int64_t x) HWY_ATTR { sum = sum + hn::LoadU(tag, residual + y + x); });
  }
  float* output = finish.output + row * pitch + column;
  const auto low = hn::Set(tag, finish.limits.low);
  const auto high = hn::Set(tag, finish.limits.high);
  each([&](auto& sum, int64_t y, int64_t x)
           HWY_ATTR { hn::StoreU(clamp_between(sum, low, high), tag, output + y + x); });
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
