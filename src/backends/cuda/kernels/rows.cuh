// Reductions and scans across the threads that share a row. A row of more than one warp has its own block.
#pragma once

#include "scalar.cuh"

#define FOLD(op) [](auto x, auto y) { return op(x, y); }
#define REDUCE_ROW(type, op, value) value = reduce_row<row_threads>(value, FOLD(op))
#define SCAN_ROW(type, op, run, carry, identity) scan_row<row_threads>(run, carry, identity, FOLD(op))

constexpr uint32 whole_warp = 0xffffffffu;

// Every thread of the row gets the result.
template <int threads, class T, class Fold>
DEVICE T reduce_row(T value, Fold fold) {
#pragma unroll
  for (int distance = (threads < 32 ? threads : 32) / 2; distance > 0; distance /= 2) {
    value = fold(value, T(__shfl_xor_sync(whole_warp, value, distance)));
  }
  if constexpr (threads > 32) {
    __shared__ T partial[threads / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[0];
    EACH (warp, threads / 32 - 1) value = fold(value, partial[warp + 1]);
  }
  return value;
}

// Scans one run for each thread. `carry` is the fold of all that came before, and is brought up to date.
template <int threads, class T, int width, class Fold>
DEVICE void scan_row(T (&run)[width], T& carry, T identity, Fold fold) {
  constexpr int lanes = threads < 32 ? threads : 32;
  const int lane = threadIdx.x % lanes;
  EACH (v, width - 1) run[v + 1] = fold(run[v], run[v + 1]);
  T through = run[width - 1];
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = T(__shfl_up_sync(whole_warp, through, distance, lanes));
    if (lane >= distance) through = fold(earlier, through);
  }
  const T previous = T(__shfl_up_sync(whole_warp, through, 1, lanes));
  T before = carry;
  if constexpr (threads > 32) {
    __shared__ T totals[threads / 32];
    __syncthreads();
    if (lane == 31) totals[threadIdx.x / 32] = through;
    __syncthreads();
    EACH (warp, threads / 32) {
      if (warp == threadIdx.x / 32) before = carry;
      carry = fold(carry, totals[warp]);
    }
  } else {
    carry = fold(carry, T(__shfl_sync(whole_warp, through, lanes - 1, lanes)));
  }
  before = fold(before, lane == 0 ? identity : previous);
  EACH (v, width) run[v] = fold(before, run[v]);
}
