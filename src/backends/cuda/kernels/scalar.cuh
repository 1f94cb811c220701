// Element types, memory access and the scalar operations of generated code. It includes nothing, because
// parsing the toolkit's headers would take longer than compiling most kernels.
#pragma once

#include "storage.cuh"

// Dependent launch: a kernel may start while the one before it is still running. Until `await_predecessor`
// it may read only weights and inputs, and may write nothing, and every kernel has to call it.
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

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
constexpr float log2_e = 1.4426950408889634f;

// One template serves every type, and overloads take the place of typed names.
#define GLOBAL
#define TYPED(name, type) name
#define ON_INDICES(name) name<index_t>
#define FOR_ANY_TYPE(head, result) \
  template <class T>               \
  DEVICE head {                    \
    return result;                 \
  }
#define FLOAT_UNARY(name, result) FOR_ANY_TYPE(T name(T x), result)
#define FLOAT_TEST(name, result) FOR_ANY_TYPE(bool name(T x), result)
#define ANY_BINARY(name, result) FOR_ANY_TYPE(T name(T x, T y), result)
#define COMPARISON(name, result) FOR_ANY_TYPE(bool name(T x, T y), result)
#define CHOICE(name, result) FOR_ANY_TYPE(T name(bool condition, T x, T y), result)
#define FLOAT_BINARY ANY_BINARY
#define BITS_BINARY ANY_BINARY
#define INDEX_BINARY ANY_BINARY
#include "operations.inc"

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
