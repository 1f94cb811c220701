// Element types, memory access and the scalar operations of generated code. It includes nothing, because
// parsing the toolkit's headers would take longer than compiling most kernels.
#pragma once

#include "storage.cuh"

// Dependent launch: a kernel may start while the one before it is still running. Until `await_predecessor`
// it may read only weights and may write nothing, and every kernel has to call it.
DEVICE void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Light kernels call this first, so that the product after them can fetch its weights early. Products call it
// after their own wait: earlier, their successors crowd onto the few multiprocessors that are free.
DEVICE void release_successor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// For a >= 0 and b > 0; unsigned division is the quicker.
template <class T>
DEVICE T quotient(T a, T b) {
  return sizeof(T) == 4 ? T(uint32(a) / uint32(b)) : T(uint64(a) / uint64(b));
}
template <class T>
DEVICE T modulo(T a, T b) {
  return a - quotient(a, b) * b;
}
template <class T>
DEVICE T floor_quotient(T a, T b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
DEVICE T floor_modulo(T a, T b) {
  return b == 0 ? 0 : a - floor_quotient(a, b) * b;
}

template <class Index>
DEVICE bool subscript(Index& variable, int64 value, int64 extent, bool active, int64* fault, int site) {
  const bool in_range = uint64(value) < uint64(extent);
  variable = in_range ? Index(value) : 0;
  if (active && !in_range) {
    fault[1] = value;
    fault[0] = site;
  }
  return in_range;
}

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
constexpr float log2_e = 1.4426950408889634f;

#define UNARY(name, result)    \
  template <class T>           \
  DEVICE auto op_##name(T x) { \
    return result;             \
  }
#define BINARY(name, result)        \
  template <class T>                \
  DEVICE auto op_##name(T x, T y) { \
    return result;                  \
  }
#define FROM_LIBRARY(name) UNARY(name, name(x))

// clang-format off
FROM_LIBRARY(exp) FROM_LIBRARY(expm1) FROM_LIBRARY(log) FROM_LIBRARY(log1p) FROM_LIBRARY(sqrt)
FROM_LIBRARY(rsqrt) FROM_LIBRARY(sin) FROM_LIBRARY(cos) FROM_LIBRARY(tan) FROM_LIBRARY(asin)
FROM_LIBRARY(acos) FROM_LIBRARY(atan) FROM_LIBRARY(sinh) FROM_LIBRARY(cosh) FROM_LIBRARY(tanh)
FROM_LIBRARY(erf) FROM_LIBRARY(floor) FROM_LIBRARY(ceil) FROM_LIBRARY(trunc)
UNARY(neg, -x)
UNARY(abs, fabs(x))
UNARY(round, rint(x))
UNARY(is_nan, x != x)
UNARY(sigmoid, T(1) / (T(1) + exp(-x)))
UNARY(gelu, x * 0.5 * (1 + erf(x * 0.7071067811865476)))
UNARY(gelu_tanh, x * 0.5 * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))))
BINARY(add, x + y)
BINARY(sub, x - y)
BINARY(mul, x * y)
BINARY(div, x / y)
BINARY(rem, fmod(x, y))
BINARY(pow, pow(x, y))
BINARY(atan2, atan2(x, y))
BINARY(min, x < y || x != x ? x : y)
BINARY(max, x > y || x != x ? x : y)
BINARY(and, T(x & y))
BINARY(or, T(x | y))
BINARY(xor, T(x ^ y))
BINARY(shift_left, uint64(y) < 64 ? T(uint64(x) << y) : T(0))
BINARY(shift_right, x >> (uint64(y) < 64 ? y : 63))
BINARY(eq, x == y)
BINARY(ne, x != y)
BINARY(lt, x < y)
BINARY(le, x <= y)
    // clang-format on

    template <class T>
    DEVICE T op_where(bool condition, T x, T y) {
  return condition ? x : y;
}
DEVICE bool op_not(bool x) { return !x; }
DEVICE int64 op_not(int64 x) { return ~x; }

// Signed overflow is undefined, so integers wrap by way of unsigned arithmetic.
DEVICE int64 op_neg(int64 x) { return -uint64(x); }
DEVICE int64 op_abs(int64 x) { return x < 0 ? op_neg(x) : x; }
DEVICE int64 op_add(int64 x, int64 y) { return uint64(x) + uint64(y); }
DEVICE int64 op_sub(int64 x, int64 y) { return uint64(x) - uint64(y); }
DEVICE int64 op_mul(int64 x, int64 y) { return uint64(x) * uint64(y); }
DEVICE int64 op_div(int64 x, int64 y) { return y == 0 ? 0 : (y == -1 ? op_neg(x) : x / y); }
DEVICE int64 op_rem(int64 x, int64 y) { return y == 0 || y == -1 ? 0 : x % y; }
DEVICE int64 op_pow(int64 x, int64 y) {
  if (y < 0) return x == 1 || x == -1 ? (y & 1 ? x : 1) : 0;
  int64 result = 1;
  for (; y > 0; y >>= 1, x = op_mul(x, x)) result = y & 1 ? op_mul(result, x) : result;
  return result;
}

// The GELUs sit in the epilogues of large products, where the library's erf and tanh would outlast the
// tensor cores. Both are within a few Float32 rounding errors of x.
DEVICE float op_gelu(float x) {
  // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun: good to 7.5e-8.
  const float t = fast_reciprocal(fmaf(fabsf(x), 0.2316419f, 1.0f));
  const float series =
      t * (0.127414796f + t * (-0.142248368f + t * (0.710706871f + t * (-0.726576014f + t * 0.530702715f))));
  const float tail = series * fast_exp2(x * x * (-0.5f * log2_e));
  return x * (x < 0.0f ? tail : 1.0f - tail);
}

DEVICE float op_gelu_tanh(float x) {
  constexpr float linear = -2.0f * 0.7978845608028654f * log2_e;
  return x * fast_reciprocal(1.0f + fast_exp2(x * fmaf(x * x, linear * 0.044715f, linear)));
}
