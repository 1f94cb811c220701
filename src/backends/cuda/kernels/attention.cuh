// Attention with a running softmax, so that the scores never reach memory. A block takes one head and
// `query_warps` groups of queries; `key_warps` warps share each group's keys, which shortens the critical
// path when there are too few queries to fill the chip.
//
// The generated part defines Arguments, Element, the constants head_size, value_size, query_warps, key_warps,
// warp_slabs (of 16 queries), warp_keys, buffers, scale, exact, is_causal, has_bool_mask, has_additive_mask,
// zero_masked_rows and average_masked_rows, and the functions of `a` that are called below.
#pragma once

#include "warp_mma.cuh"

constexpr int threads = 32 * query_warps * key_warps;
constexpr int warp_queries = 16 * warp_slabs;
constexpr int block_queries = warp_queries * query_warps;
constexpr int block_keys = warp_keys * key_warps;

// Rows in shared memory are padded with zeros to whole products, and by 16 bytes more to spread the banks.
constexpr int head_steps = (head_size * sizeof(Element) + 31) / 32;
constexpr int value_octets = (value_size + 15) / 16 * 2;
constexpr int head_pitch = head_steps * 32 + 16;
constexpr int value_pitch = value_octets * 8 * sizeof(Element) + 16;
constexpr int buffer_bytes = block_keys * (head_pitch + value_pitch);
// A row of a warp's result: its values, then its maximum and its sum.
constexpr int result_pitch = value_octets * 8 + 8;

// An additive mask may hold the lowest float, which would overflow if it were scaled to base 2 first.
constexpr float score_scale = has_additive_mask ? scale : scale * log2_e;
DEVICE float weight_of(float difference) {
  return fast_exp2(has_additive_mask ? difference * log2_e : difference);
}
DEVICE float hidden() { return __uint_as_float(0xff800000u); }
DEVICE float finite_or_zero(float maximum) { return maximum == hidden() ? 0.0f : maximum; }

template <int rows, int size, int pitch, class RowAddress>
DEVICE void load_rows(uint32 to, index_t first, index_t count, RowAddress row_address) {
  constexpr int pieces = pitch / 16 - 1;
  constexpr int piece_size = 16 / sizeof(Element);
  EACH (round, (rows * pieces + threads - 1) / threads) {
    const int row = (round * threads + threadIdx.x) / pieces;
    const int piece = (round * threads + threadIdx.x) % pieces;
    if (rows * pieces % threads != 0 && row >= rows) break;
    const bool exists = first + row < count && piece * piece_size < size;
    copy_async(to + row * pitch + piece * 16,
               row_address(exists ? first + row : first) + (exists ? piece * piece_size : 0), exists);
  }
}

// In a fragment, a lane holds columns 2 * (lane % 4) and the next, of rows lane / 4 and eight below.
struct WarpState {
  int lane;
  uint32 queries[warp_slabs][head_steps][4];
  float scores[warp_slabs][warp_keys / 8][4];
  float result[warp_slabs][value_octets][4];
  float maximum[warp_slabs][2], total[warp_slabs][2];

  DEVICE explicit WarpState(int lane) : lane(lane), result{}, total{} {
    EACH (slab, warp_slabs) maximum[slab][0] = maximum[slab][1] = hidden();
  }

  DEVICE void load_queries(uint32 rows) {
    EACH (slab, warp_slabs)
      EACH (step, head_steps) {
        load_matrices(queries[slab][step],
                      rows + (slab * 16 + lane % 16) * head_pitch + step * 32 + lane / 16 * 16);
      }
  }

  DEVICE void score(uint32 keys) {
    EACH (slab, warp_slabs)
      EACH (octet, warp_keys / 8)
        EACH (i, 4) scores[slab][octet][i] = 0;
    EACH (step, head_steps)
      EACH (pair, warp_keys / 16) {
        uint32 k[4];
        load_matrices(
            k, keys + (pair * 16 + lane / 16 * 8 + lane % 8) * head_pitch + step * 32 + lane / 8 % 2 * 16);
        EACH (slab, warp_slabs)
          EACH (i, 2) {
            warp_multiply<Element, exact>(scores[slab][pair * 2 + i], queries[slab][step], k[2 * i],
                                          k[2 * i + 1]);
          }
      }
  }

  // Calls `visit(slab, octet, i, query, key)` for each score, with positions counted from the warp's first.
  template <class Visit>
  DEVICE void for_each_score(Visit visit) const {
    EACH (slab, warp_slabs)
      EACH (octet, warp_keys / 8)
        EACH (i, 4) {
          visit(slab, octet, i, slab * 16 + i / 2 * 8 + lane / 4, octet * 8 + lane % 4 * 2 + i % 2);
        }
  }

  // Turns the scores into weights against the new maximum, and rescales what has been summed so far.
  DEVICE void update_softmax() {
    EACH (slab, warp_slabs)
      EACH (half, 2) {
        float top = maximum[slab][half];
        EACH (octet, warp_keys / 8)
          EACH (i, 2) top = fmaxf(top, scores[slab][octet][half * 2 + i]);
        EACH (i, 2) top = fmaxf(top, __shfl_xor_sync(0xffffffffu, top, 1 << i));
        const float reference = finite_or_zero(top);
        const float correction = weight_of(maximum[slab][half] - reference);
        maximum[slab][half] = top;
        float sum = 0;
        EACH (octet, warp_keys / 8)
          EACH (i, 2) {
            float& score = scores[slab][octet][half * 2 + i];
            sum += score = weight_of(score - reference);
          }
        total[slab][half] = total[slab][half] * correction + sum;
        EACH (octet, value_octets)
          EACH (i, 2) result[slab][octet][half * 2 + i] *= correction;
      }
  }

  template <class T = Element>
  DEVICE void add_values(uint32 values) {
    if constexpr (is_half<T>) {
      EACH (step, warp_keys / 16) {
        uint32 weights[warp_slabs][4];
        EACH (slab, warp_slabs)
          EACH (i, 4) {
            const float* pair = scores[slab][step * 2 + i / 2] + i % 2 * 2;
            weights[slab][i] = narrow_pair<T>(pair[0], pair[1]);
          }
        EACH (pair, value_octets / 2) {
          uint32 v[4];
          load_matrices_transposed(
              v, values + (step * 16 + lane % 16) * value_pitch + pair * 32 + lane / 16 * 16);
          EACH (slab, warp_slabs)
            EACH (i, 2)
              warp_multiply<T, exact>(result[slab][pair * 2 + i], weights[slab], v[2 * i], v[2 * i + 1]);
        }
      }
    } else {
      // The product wants keys t and t + 4 where the lane holds 2t and 2t + 1; the values are read to match.
      const auto* words = static_cast<const uint32*>(__cvta_shared_to_generic(values));
      EACH (step, warp_keys / 8)
        EACH (slab, warp_slabs) {
          uint32 weights[4];
          EACH (i, 4) weights[i] = __float_as_uint(scores[slab][step][i % 2 * 2 + i / 2]);
          EACH (octet, value_octets) {
            const uint32* v = words + (step * 8 + lane % 4 * 2) * (value_pitch / 4) + octet * 8 + lane / 4;
            warp_multiply<T, exact>(result[slab][octet], weights, v[0], v[value_pitch / 4]);
          }
        }
    }
  }

  DEVICE void save(float* rows) {
    EACH (slab, warp_slabs)
      EACH (half, 2) {
        float* row = rows + (slab * 16 + half * 8 + lane / 4) * result_pitch;
        EACH (octet, value_octets) {
          *reinterpret_cast<float2*>(row + octet * 8 + lane % 4 * 2) =
              make_float2(result[slab][octet][half * 2], result[slab][octet][half * 2 + 1]);
        }
        EACH (i, 2) total[slab][half] += __shfl_xor_sync(0xffffffffu, total[slab][half], 1 << i);
        if (lane % 4 == 0)
          *reinterpret_cast<float2*>(row + value_octets * 8) =
              make_float2(maximum[slab][half], total[slab][half]);
      }
  }
};

// Merges what the key warps have saved, and writes the block's rows of the output.
template <class RowAddress, class ValueAddress>
DEVICE void write_results(float* saved, index_t first, index_t count, index_t keys, RowAddress row_address,
                          ValueAddress value_address) {
  constexpr int runs = value_size / 4;
  // The sums of all values, for rows that see none. A thread's rounds mostly share their columns.
  int summed_column = -1;
  float sums[4] = {};
  EACH (round, (block_queries * runs + threads - 1) / threads) {
    const int row = (round * threads + threadIdx.x) / runs;
    const int column = (round * threads + threadIdx.x) % runs * 4;
    if (row >= block_queries || first + row >= count) break;
    const auto part = [&](int warp) { return saved + (warp * block_queries + row) * result_pitch; };
    float top = hidden(), total = 0, run[4] = {};
    EACH (warp, key_warps) top = fmaxf(top, part(warp)[value_octets * 8]);
    EACH (warp, key_warps) {
      const float weight =
          key_warps == 1 ? 1.0f : weight_of(part(warp)[value_octets * 8] - finite_or_zero(top));
      const auto values = load_if(true, as_pack<4>(part(warp) + column));
      total += weight * part(warp)[value_octets * 8 + 1];
      EACH (v, 4) run[v] += weight * values.at[v];
    }
    if (average_masked_rows && total == 0) {
      if (summed_column != column) {
        summed_column = column;
        EACH (v, 4) sums[v] = 0;
#pragma unroll 8
        for (index_t key = 0; key < keys; ++key) {
          const auto values = load_if(true, as_pack<4>(value_address(key) + column));
          EACH (v, 4) sums[v] += widen(values.at[v]);
        }
      }
      EACH (v, 4) run[v] = sums[v];
      total = static_cast<float>(keys);
    }
    const float normalizer = total == 0 && (zero_masked_rows || keys == 0) ? 0.0f : fast_reciprocal(total);
    EACH (v, 4) run[v] *= normalizer;
    store_run(row_address(first + row) + column, run);
  }
}

extern "C" __global__ void __launch_bounds__(threads) KERNEL_NAME(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(16) char memory[];
  const index_t queries = query_count(a), keys = key_count(a), heads = head_count(a);
  const index_t query_blocks = (queries + block_queries - 1) / block_queries;
  // Causal blocks go longest first; others go head by head, to find their keys in cache.
  const index_t all_heads = quotient<index_t>(gridDim.x, query_blocks);
  const index_t which_head =
      is_causal ? modulo<index_t>(blockIdx.x, all_heads) : quotient<index_t>(blockIdx.x, query_blocks);
  const index_t which_block = is_causal ? query_blocks - 1 - quotient<index_t>(blockIdx.x, all_heads)
                                        : modulo<index_t>(blockIdx.x, query_blocks);
  const index_t batch = quotient(which_head, heads), head = modulo(which_head, heads),
                group = head / group_heads(a);
  const index_t first_query = which_block * block_queries;
  const index_t key_end =
      is_causal ? op_min<index_t>(keys, first_query + block_queries + causal_offset(a)) : keys;

  const int query_warp = threadIdx.x / 32 % query_warps, key_warp = threadIdx.x / 32 / query_warps;
  const index_t warp_query = first_query + query_warp * warp_queries;
  const uint32 query_rows = shared_address(memory);
  const auto key_rows = [&](int buffer) {
    return query_rows + block_queries * head_pitch + buffer * buffer_bytes;
  };
  const auto value_rows = [&](int buffer) { return key_rows(buffer) + block_keys * head_pitch; };
  const auto load_keys = [&](index_t first, int buffer) {
    load_rows<block_keys, head_size, head_pitch>(key_rows(buffer), first, key_end,
                                                 [&](index_t j) { return key_row(a, batch, j, group); });
    load_rows<block_keys, value_size, value_pitch>(value_rows(buffer), first, key_end,
                                                   [&](index_t j) { return value_row(a, batch, j, group); });
  };

  WarpState state(threadIdx.x % 32);
  release_successor();
  await_predecessor();
  load_rows<block_queries, head_size, head_pitch>(query_rows, first_query, queries,
                                                  [&](index_t i) { return query_row(a, batch, i, head); });
  if (key_end > 0) load_keys(0, 0);

  int buffer = 0;
  for (index_t first_key = 0; first_key < key_end; first_key += block_keys, buffer ^= 1) {
    const index_t warp_key = first_key + key_warp * warp_keys;
    float mask[warp_slabs][warp_keys / 8][4];
    if constexpr (has_bool_mask || has_additive_mask) {
      state.for_each_score([&](int slab, int octet, int i, int query, int key) {
        mask[slab][octet][i] = mask_at(a, batch, head, op_min<index_t>(warp_query + query, queries - 1),
                                       op_min<index_t>(warp_key + key, keys - 1));
      });
    }
    await_copies();
    __syncthreads();
    if (buffers > 1 && first_key + block_keys < key_end) load_keys(first_key + block_keys, buffer ^ 1);
    if (first_key == 0) state.load_queries(query_rows + query_warp * warp_queries * head_pitch);

    const index_t last_seen = is_causal ? warp_query + causal_offset(a) : keys;
    if (warp_key < key_end && warp_key < last_seen + warp_queries) {
      state.score(key_rows(buffer) + key_warp * warp_keys * head_pitch);
      state.for_each_score([&](int slab, int octet, int i, int, int) {
        float& score = state.scores[slab][octet][i];
        score = has_additive_mask ? fmaf(score, score_scale, mask[slab][octet][i]) : score * score_scale;
        if (has_bool_mask && mask[slab][octet][i] == 0) score = hidden();
      });
      if (warp_key + warp_keys > keys || warp_key + warp_keys - 1 > last_seen) {
        state.for_each_score([&](int slab, int octet, int i, int query, int key) {
          if (warp_key + key >= keys || warp_key + key > last_seen + query)
            state.scores[slab][octet][i] = hidden();
        });
      }
      state.update_softmax();
      state.add_values(value_rows(buffer) + key_warp * warp_keys * value_pitch);
    }
    if constexpr (buffers == 1) break;
  }

  await_copies();
  __syncthreads();
  float* saved = reinterpret_cast<float*>(memory);
  state.save(saved + (key_warp * block_queries + query_warp * warp_queries) * result_pitch);
  __syncthreads();
  write_results(
      saved, first_query, queries, keys, [&](index_t i) { return output_row(a, batch, i, head); },
      [&](index_t j) { return value_row(a, batch, j, group); });
}
