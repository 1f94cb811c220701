// Float32 functions on vectors. Highway includes this file once for each instruction set.
#if defined(ROOST_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ROOST_CPU_MATH_INL_H
#undef ROOST_CPU_MATH_INL_H
#else
#define ROOST_CPU_MATH_INL_H
#endif

#include "backends/cpu/simd/targets.h"

#include <hwy/highway.h>

#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;

constexpr float infinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr float ln2_high = 355.0F / 512;
constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
// Adding this rounds a small float to an integer, which it leaves in the low bits of the sum.
constexpr float rounder = 0x1.8p23F;

HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE hn::Vec<IntTag> bits_of(Floats x) { return hn::BitCast(IntTag(), x); }

/// Keeps NaN, which Highway's Min and Max need not.
HWY_INLINE Floats at_most(Floats x, float limit) { return hn::IfThenElse(x > splat(limit), splat(limit), x); }
HWY_INLINE Floats at_least(Floats x, float limit) {
  return hn::IfThenElse(x < splat(limit), splat(limit), x);
}

/// Coefficients run from the constant up. Those in this file are minimax fits.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// 2^n, given n + rounder for an integer n in [-126, 127].
HWY_INLINE Floats power_of_two(Floats shifted) {
  return hn::BitCast(FloatTag(), hn::ShiftLeft<23>(bits_of(shifted) + hn::Set(IntTag(), 127)));
}

/// e^x / 2^n, for the integer n nearest to x / ln 2.
HWY_INLINE Floats reduced_exp(Floats x, Floats n) {
  const Floats r = hn::NegMulAdd(n, splat(ln2_low), hn::NegMulAdd(n, splat(ln2_high), x));
  return polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.166665196F, 0.0416683927F, 0.00836875569F, 0.0013814515F);
}

HWY_INLINE Floats exp(Floats x) {
  x = at_most(at_least(x, -105), 89);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(rounder));
  const Floats n = shifted - splat(rounder);
  // Scaling in two steps reaches both the subnormals and the largest floats.
  const Floats half = hn::MulAdd(n, splat(0.5F), splat(rounder));
  return reduced_exp(x, n) * power_of_two(half) * power_of_two(n - (half - splat(rounder)) + splat(rounder));
}

/// For x that is not positive. Results too small to be normal floats, which are slow to multiply, are zero.
HWY_INLINE Floats exp_of_negative(Floats x) {
  const auto vanishes = x < splat(-87);
  x = hn::IfThenZeroElse(vanishes, x);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(rounder));
  return hn::IfThenZeroElse(vanishes, reduced_exp(x, shifted - splat(rounder)) * power_of_two(shifted));
}

HWY_INLINE Floats log(Floats x) {
  const auto subnormal = x < splat(std::numeric_limits<float>::min());
  const Floats normal = hn::Abs(hn::IfThenElse(subnormal, x * splat(0x1p23F), x));
  // normal = 2^exponent * (1 + r), with 1 + r in [sqrt(1/2), sqrt(2)).
  const auto exponent =
      hn::ShiftRight<23>(bits_of(normal) - bits_of(splat(std::numbers::sqrt2_v<float> / 2)));
  const Floats r = hn::BitCast(FloatTag(), bits_of(normal) - hn::ShiftLeft<23>(exponent)) - splat(1);
  const Floats n = hn::ConvertTo(FloatTag(), exponent) - hn::IfThenElseZero(subnormal, splat(23));
  const Floats curve = polynomial(r, -0.499999881F, 0.333333075F, -0.250015229F, 0.200030088F, -0.166111037F,
                                  0.141635835F, -0.132093444F, 0.130042225F, -0.0782112107F);
  Floats result = hn::MulAdd(n, splat(ln2_high), r + hn::MulAdd(r * r, curve, n * splat(ln2_low)));
  result = hn::IfThenElse(x < splat(infinity), result, x);
  result = hn::IfThenElse(x == splat(0), splat(-infinity), result);
  return hn::IfThenElse(x < splat(0), hn::NaN(FloatTag()), result);
}

HWY_INLINE Floats log1p(Floats x) {
  // The quotient undoes the rounding of the sum.
  const Floats sum = x + splat(1);
  const auto is_own_result = hn::Or(sum == splat(1), sum == splat(infinity));
  return hn::IfThenElse(is_own_result, x, log(sum) * (x / (sum - splat(1))));
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), small, splat(1)) / (splat(1) + small);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats near_zero = size * polynomial(x * x, 1.0F, -0.333332837F, 0.133314908F, -0.0537434965F,
                                             0.0206505787F, -0.00571703678F);
  const Floats small = exp_of_negative(size * splat(-2));
  const Floats far = (splat(1) - small) / (splat(1) + small);
  return hn::CopySign(hn::IfThenElse(size < splat(0.625F), near_zero, far), x);
}

/// The probability that a standard normal variable exceeds `size`, which is not negative.
HWY_INLINE Floats normal_tail(Floats size) {
  const auto vanishes = size > splat(6);
  const Floats log2 = polynomial(hn::IfThenZeroElse(vanishes, size), -0.99999994F, -1.15110731F, -0.4591901F,
                                 -0.0525524653F, 0.0071424148F, -0.000188697159F, -0.000173815279F,
                                 4.13569869e-05F, -4.23377696e-06F, 1.71280263e-07F);
  const Floats shifted = log2 + splat(rounder);
  const Floats fraction = polynomial(log2 - (shifted - splat(rounder)), 1.0F, 0.693147004F, 0.240222424F,
                                     0.0555073358F, 0.00967151299F, 0.00132647238F);
  return hn::IfThenZeroElse(vanishes, fraction * power_of_two(shifted));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats near_zero = size * polynomial(x * x, 1.12837911F, -0.37612626F, 0.112836003F, -0.0268544443F,
                                             0.00518953521F, -0.000802084105F, 7.8891193e-05F);
  const Floats far =
      hn::NegMulAdd(splat(2), normal_tail(size * splat(std::numbers::sqrt2_v<float>)), splat(1));
  return hn::CopySign(hn::IfThenElse(size < splat(1), near_zero, far), x);
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Floats gelu_tanh(Floats x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  constexpr auto slope = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return x * sigmoid(x * polynomial(x * x, slope, slope * 0.044715F));
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
