// activations [M, K] times weights [N, K], with a generated epilogue. One warp feeds a ring of stages through
// the tensor copy engine; one or two warpgroups multiply.
//
// The generated part defines Arguments, Epilogue, `multiply` (one wgmma), `row_count(a)` and these:
// clang-format off
//   columns, depth_blocks, block_depth   N; K in blocks of 128 bytes; the elements in such a block
//   tile_columns, group_slabs, groups    a warpgroup holds `group_slabs` slabs of 64 rows by `tile_columns`
//   alternates     the groups take whole tiles in turn, so that one's epilogue hides behind the other's sums
//   splits         blocks of a cluster that share a tile's depth
//   persistent     a block works through many tiles
//   band           row tiles that are finished before the next are begun, so that they stay in L2
//   chunks_ahead   how far the epilogue's loads run ahead of it
//   fetches_early  no kernel of the call writes the right operand
//   compensated    Float32 at full accuracy, from three TensorFloat-32 products
//   stages, chunk_columns, threads
//   CONVOLVES      a macro: the activations are the windows of an image
// clang-format on
#pragma once

#include "hopper_epilogue.cuh"
#ifdef CONVOLVES
#include "windows.cuh"
#endif

constexpr int tile_groups = alternates ? 1 : groups;
constexpr int tile_rows = 64 * group_slabs * tile_groups;

constexpr int steps = depth_blocks / splits;
constexpr bool reuses_stages = persistent || stages < steps;
constexpr int activation_bytes = tile_rows * 128;
constexpr int stage_bytes = activation_bytes + tile_columns * 128;

struct Shared {
  uint32 base;
  DEVICE uint32 activations(int stage) const { return base + stage * stage_bytes; }
  DEVICE uint32 weights(int stage) const { return activations(stage) + activation_bytes; }
  DEVICE uint32 residues(int which) const { return activations(stages + which); }
  DEVICE uint32 chunk(int warp) const { return residues(compensated ? 2 : 0) + warp * chunk_bytes; }
  DEVICE uint32 full(int stage) const { return chunk(4 * groups) + 8 * stage; }
  DEVICE uint32 empty(int stage) const { return full(stages + stage); }
  DEVICE uint32 gathered(int warp) const { return full(2 * stages + warp); }
};

struct Tile {
  int row, column;
};

// Deals the tiles out to the clusters.
struct Schedule {
  static constexpr int column_tiles = (columns + tile_columns - 1) / tile_columns;
  int row_tiles, first, stride, rank;

  DEVICE explicit Schedule(int rows)
      : row_tiles((rows + tile_rows - 1) / tile_rows),
        first(blockIdx.x / splits),
        stride(gridDim.x / splits),
        rank(blockIdx.x % splits) {}

  DEVICE int count() const { return row_tiles * column_tiles; }
  DEVICE Tile tile(int number) const {
    const int band_start = quotient(number, band * column_tiles) * band;
    const int within = modulo(number, band * column_tiles);
    const int height = min(band, row_tiles - band_start);
    return {(band_start + modulo(within, height)) * tile_rows, quotient(within, height) * tile_columns};
  }
};

// A place in the ring, and the parity of the lap that it is on.
struct Cursor {
  int stage = 0, lap = 0;
  DEVICE void advance(int count = 1) {
    stage += count % stages;
    lap ^= count / stages % 2;
    if (stage >= stages) stage -= stages, lap ^= 1;
  }
};

#ifdef CONVOLVES
// Each row is a window, and the depth runs through the channels of each place in it. Where a place's last
// block is not full, the copy engine pads it with zeros, and those meet the next place's weights.
constexpr int place_blocks = (channels + block_depth - 1) / block_depth;

DEVICE int block_start(int block) {
  return quotient(block, place_blocks) * channels + modulo(block, place_blocks) * block_depth;
}

DEVICE void load_rows(uint32 to, const TensorMap& image, const Arguments& a, int block, int row,
                      uint32 barrier) {
  const Plane plane = plane_of(a);
  const Origin origin =
      origin_of(plane, quotient(row, plane.windows_across), modulo(row, plane.windows_across));
  const int place = quotient(block, place_blocks);
  load_pixels(to, image, modulo(block, place_blocks) * block_depth, origin.x, origin.y, origin.image,
              modulo(place, across_size) * across_dilation, quotient(place, across_size) * down_dilation,
              barrier);
}
#else
DEVICE int block_start(int block) { return block * block_depth; }

DEVICE void load_rows(uint32 to, const TensorMap& matrix, const Arguments&, int block, int row,
                      uint32 barrier) {
  load_box(to, matrix, block_start(block), row, barrier);
}
#endif

DEVICE void produce(const TensorMap& activations, const TensorMap& weights, const Arguments& a, Shared shared,
                    const Schedule& schedule) {
  const auto depth_at = [&](int step) { return block_start(schedule.rank * steps + step); };
  const auto load_weights = [&](Tile tile, int step, int stage) {
    barrier_expect(shared.full(stage), stage_bytes);
    load_box(shared.weights(stage), weights, depth_at(step), tile.column, shared.full(stage));
  };
  const auto load_activations = [&](Tile tile, int step, int stage) {
    load_rows(shared.activations(stage), activations, a, schedule.rank * steps + step, tile.row,
              shared.full(stage));
  };

  // The weights set out while the kernel before this one is still running.
  constexpr int ahead = stages < steps ? stages : steps;
  const Tile first = schedule.tile(schedule.first);
  if constexpr (!fetches_early) await_predecessor();
  EACH (step, ahead) load_weights(first, step, step);
  if constexpr (!persistent) {
    for (int step = ahead; step < steps; ++step) prefetch_box(weights, depth_at(step), first.column);
  }
  await_predecessor();
  EACH (step, ahead) load_activations(first, step, step);
  release_successor();

  if constexpr (reuses_stages) {
    Cursor cursor;
    cursor.advance(ahead);
    for (int number = schedule.first, step = ahead; number < schedule.count();
         number += schedule.stride, step = 0) {
      const Tile tile = schedule.tile(number);
#pragma unroll 1
      for (; step < steps; ++step, cursor.advance()) {
        barrier_wait(shared.empty(cursor.stage), cursor.lap ^ 1);
        load_weights(tile, step, cursor.stage);
        load_activations(tile, step, cursor.stage);
      }
    }
  }
}

// What wgmma drops of x. It is never zero beside an x that is not, so that an infinite factor stays infinite.
DEVICE float residue(float x) {
  const float lost = fabsf(x - __uint_as_float(__float_as_uint(x) & 0xffffe000u));
  return copysignf(fmaxf(lost, fminf(fabsf(x) * 0x1p-40f, 1.0f)), x);
}

// Element for element, so the swizzle carries over.
template <int bytes, int splitters>
DEVICE void store_residues(uint32 to, uint32 from) {
  constexpr int rounds = (bytes / 16 + splitters - 1) / splitters;
  const auto piece = [](uint32 tile, int round) {
    return static_cast<float4*>(__cvta_shared_to_generic(tile)) + round * splitters + threadIdx.x;
  };
  const auto exists = [](int round) {
    return (round + 1) * splitters <= bytes / 16 || round * splitters + threadIdx.x < bytes / 16;
  };
  float4 x[rounds];
  EACH (round, rounds) x[round] = load_if(exists(round), piece(from, round));
  EACH (round, rounds) {
    if (exists(round))
      *piece(to, round) =
          make_float4(residue(x[round].x), residue(x[round].y), residue(x[round].z), residue(x[round].w));
  }
  publish_shared();
}

// One warp's part in multiplying a tile and writing it out.
struct Consumer {
  const Arguments& a;
  Shared shared;
  int rows, rank, warp, lane;
  // Which of the two tiles of residues was written last.
  int spare = 0;
  float sums[group_slabs][tile_columns / 2];

  DEVICE int first_slab() const { return alternates ? 0 : warp / 4 * group_slabs; }

  DEVICE void release(int stage) const {
    if (reuses_stages && lane == 0) barrier_arrive(shared.empty(stage));
  }

  // Returns with the last step's wgmma in flight and its stage still held.
  DEVICE int start_sums(Cursor& cursor) {
    EACH (slab, group_slabs) {
      EACH (i, tile_columns / 2) sums[slab][i] = 0;
      pin_registers(sums[slab]);
    }
    int previous = 0;
#pragma unroll(reuses_stages ? 1 : steps)
    for (int step = 0; step < steps; ++step, cursor.advance()) {
      barrier_wait(shared.full(cursor.stage), cursor.lap);
      const uint64 left = matrix_descriptor(shared.activations(cursor.stage) + first_slab() * 64 * 128);
      const uint64 right = matrix_descriptor(shared.weights(cursor.stage));
      wgmma_begin();
      EACH (part, 4)
        EACH (slab, group_slabs)
          multiply(sums[slab], left + slab * (64 * 128 >> 4) + part * 2, right + part * 2);
      wgmma_commit();
      if constexpr (reuses_stages) {
        wgmma_wait<1>();
        if (step > 0) release(previous);
      }
      previous = cursor.stage;
    }
    return previous;
  }

  // wgmma drops the low 13 bits of a float. With those in a second tile, hi * hi + hi * lo + lo * hi is as
  // accurate as a Float32 product. The groups split one step while the tensor cores work on the one before.
  DEVICE void compensated_sums(Cursor& cursor) {
    constexpr int splitters = 128 * groups;
    const auto split = [&] {
      barrier_wait(shared.full(cursor.stage), cursor.lap);
      spare ^= 1;
      store_residues<stage_bytes, splitters>(shared.residues(spare), shared.activations(cursor.stage));
    };
    EACH (i, tile_columns / 2) sums[0][i] = 0;
    split();
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = cursor.stage;
      const uint32 high = shared.activations(stage), low = shared.residues(spare);
      // Tensor cores truncate as they add, so each step starts from zero and is added to the sums here.
      float step_sums[tile_columns / 2] = {};
      const auto multiply_tiles = [&](uint32 left, uint32 right) {
        const uint64 slab = matrix_descriptor(left + first_slab() * 64 * 128);
        EACH (part, 4)
          multiply(step_sums, slab + part * 2, matrix_descriptor(right + activation_bytes) + part * 2);
      };
      pin_registers(step_sums);
      named_barrier_wait(1, splitters);
      wgmma_begin();
      multiply_tiles(low, high);
      multiply_tiles(high, low);
      multiply_tiles(high, high);
      wgmma_commit();
      cursor.advance();
      if (step + 1 < steps) split();
      wgmma_wait<0>();
      pin_registers(step_sums);
      release(stage);
      EACH (i, tile_columns / 2) sums[0][i] += step_sums[i];
    }
  }

  DEVICE void finish_sums(int last_stage) {
    wgmma_wait<0>();
    EACH (slab, group_slabs) pin_registers(sums[slab]);
    release(last_stage);
  }

  DEVICE void run(const Schedule& schedule) {
    const int turn = alternates ? warp / 4 : 0;
    TileWriter writer{a, shared.chunk(warp), shared.gathered(warp), rows, rank, lane};
    Cursor cursor;
    if (turn == 1) cursor.advance(steps);
    if (splits > 1 && lane == 0) barrier_expect(shared.gathered(warp), (splits - 1) * 16 * chunk_columns * 4);
    int number = schedule.first + turn * schedule.stride;
    Tile tile = schedule.tile(schedule.first);
    await_predecessor();
    for (; !persistent || number < schedule.count(); number += schedule.stride * (alternates ? 2 : 1)) {
      if constexpr (persistent) tile = schedule.tile(number);
      writer.begin(tile.row + first_slab() * 64 + warp % 4 * 16, tile.column);
      if constexpr (compensated) {
        compensated_sums(cursor);
      } else {
        if (alternates && number != schedule.first) named_barrier_wait(1 + turn, 256);
        const int last_stage = start_sums(cursor);
        if (alternates && number + schedule.stride < schedule.count()) named_barrier_arrive(2 - turn, 256);
        finish_sums(last_stage);
      }
      writer.write(sums);
      if constexpr (alternates) cursor.advance(steps);
      if constexpr (!persistent) break;
    }
  }
};

extern "C" __global__ void CLUSTER __launch_bounds__(threads, 1)
    KERNEL_NAME(const __grid_constant__ TensorMap activations, const __grid_constant__ TensorMap weights,
                const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{shared_address(memory)};
  const int warp = __shfl_sync(0xffffffffu, threadIdx.x / 32, 0);
  const int rows = row_count(a);
  const Schedule schedule(rows);

  if (warp == 4 * groups && is_elected()) {
    prefetch_map(weights);
    prefetch_map(activations);
    EACH (stage, stages) {
      barrier_init(shared.full(stage), 1);
      if constexpr (reuses_stages) barrier_init(shared.empty(stage), 4 * tile_groups);
    }
    if constexpr (splits > 1)
      EACH (consumer, 4 * groups) barrier_init(shared.gathered(consumer), 1);
    publish_barriers();
  }
  __syncwarp();
  if constexpr (splits > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }

  // A whole warpgroup of producers is there only to hand its registers to the consumers.
  constexpr bool trades_registers = threads == 384;
  if (warp >= 4 * groups) {
    if constexpr (trades_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 4 * groups && is_elected()) produce(activations, weights, a, shared, schedule);
  } else {
    if constexpr (trades_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer{a, shared, rows, schedule.rank, warp, int(threadIdx.x % 32)}.run(schedule);
  }
}
