// Warp-level tensor-core products and asynchronous copies, for sm_80 and later.
#pragma once

#include "storage.cuh"

// Copies 16 bytes, or writes zeros.
DEVICE void copy_async(uint32 to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(wanted ? 16 : 0)
               : "memory");
}
DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
DEVICE void load_matrices(uint32 (&m)[4], uint32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}
DEVICE void load_matrices_transposed(uint32 (&m)[4], uint32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

#define MMA(shape_and_types, sums, a, b0, b1)                                                                \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

DEVICE uint32 round_to_tf32(uint32 bits) {
  uint32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

// What rounding to TensorFloat-32 loses.
DEVICE uint32 tf32_residue(uint32 bits) {
  return __float_as_uint(__uint_as_float(bits) - __uint_as_float(round_to_tf32(bits)));
}

// sums [16, 8] += a [16, 32 bytes] * b [32 bytes, 8]. Exact Float32 takes three TensorFloat-32 products.
template <class T, bool exact>
DEVICE void warp_multiply(float (&sums)[4], const uint32 (&a)[4], uint32 b0, uint32 b1) {
  if constexpr (is_same<T, float16>) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", sums, a, b0, b1);
  } else if constexpr (is_same<T, bfloat16>) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", sums, a, b0, b1);
  } else {
    uint32 high[4], low[4];
    EACH (i, 4) high[i] = round_to_tf32(a[i]), low[i] = tf32_residue(a[i]);
    // Tensor cores truncate as they add, so each product starts from zero and is added here.
    float product[4] = {};
    if constexpr (exact) {
      MMA("m16n8k8.row.col.f32.tf32.tf32.f32", product, low, round_to_tf32(b0), round_to_tf32(b1));
      MMA("m16n8k8.row.col.f32.tf32.tf32.f32", product, high, tf32_residue(b0), tf32_residue(b1));
    }
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", product, high, round_to_tf32(b0), round_to_tf32(b1));
    EACH (i, 4) sums[i] += product[i];
  }
}
