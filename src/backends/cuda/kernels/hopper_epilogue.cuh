// Takes one warp's sums through the epilogue to memory, 16 rows by `chunk_columns` at a time. wgmma leaves a
// lane with columns 2 * (lane % 4) and the next of each octet, in rows lane / 4 and eight below, so the sums
// pass through shared memory to be written in whole rows. hopper_product.cuh explains the constants.
#pragma once

#include "hopper.cuh"

constexpr int width = Epilogue::width;
constexpr int chunk_octets = chunk_columns / 8;
constexpr int slab_chunks = tile_columns / chunk_columns / splits;
constexpr int chunks = group_slabs * slab_chunks;
constexpr int row_runs = chunk_columns / width;
constexpr int lane_runs = 16 * row_runs / 32;
constexpr int chunk_pitch = (splits > 1 ? tile_columns : chunk_columns + 8) * 4;
constexpr int chunk_bytes = 16 * chunk_pitch;

struct TileWriter {
  const Arguments& a;
  uint32 scratch, gathered;
  int rows, rank, lane;
  int top, left;
  Epilogue epilogues[chunks][lane_runs];

  template <class T>
  DEVICE T* in_scratch(int bytes) const {
    return static_cast<T*>(__cvta_shared_to_generic(scratch + bytes));
  }
  DEVICE int chunk_top(int chunk) const { return top + chunk / slab_chunks * 64; }
  DEVICE int chunk_left(int chunk) const {
    return left + (splits > 1 ? rank : chunk % slab_chunks) * chunk_columns;
  }

  // Calls `visit(run, place, row, column)`, the last two within the chunk, for each of this lane's runs.
  template <class Visit>
  DEVICE void for_each_run(int chunk, Visit visit) const {
    EACH (run, lane_runs) {
      const int row =
          32 % row_runs == 0 ? run * (32 / row_runs) + lane / row_runs : quotient(run * 32 + lane, row_runs);
      const int column = modulo(32 % row_runs == 0 ? lane : run * 32 + lane, row_runs) * width;
      const int y = chunk_top(chunk) + row, x = chunk_left(chunk) + column;
      visit(run, Place{y, x, y < rows, columns % tile_columns == 0 || x < columns}, row, column);
    }
  }

  DEVICE void fetch(int chunk) {
    for_each_run(chunk, [&](int run, Place place, int, int) { epilogues[chunk][run].fetch(a, place); });
  }

  // Starts the epilogue's first loads, which then arrive while the tile is being multiplied.
  DEVICE void begin(int first_row, int first_column) {
    top = first_row;
    left = first_column;
    EACH (chunk, chunks_ahead) fetch(chunk);
  }

  DEVICE void transpose(int chunk, const float* sums, float (&totals)[lane_runs][width]) const {
    EACH (octet, chunk_octets)
      EACH (half, 2) {
        const float* pair = sums + octet * 4 + half * 2;
        *in_scratch<float2>((half * 8 + lane / 4) * chunk_pitch + (octet * 8 + lane % 4 * 2) * 4) =
            make_float2(pair[0], pair[1]);
      }
    __syncwarp();
    for_each_run(chunk, [&](int run, Place, int row, int column) {
      const auto part = load_if(true, in_scratch<Pack<float, width>>(row * chunk_pitch + column * 4));
      EACH (v, width) totals[run][v] = part.at[v];
    });
    __syncwarp();
  }

  // With split depth, each block of the cluster collects all sums for one chunk of the columns. They travel
  // as the lanes hold them, which makes each warp's message contiguous.
  DEVICE void exchange(const float* sums, float (&totals)[lane_runs][width]) const {
    EACH (owner, splits)
      EACH (octet, chunk_octets) {
        const float* four = sums + (owner * chunk_octets + octet) * 4;
        const int slot = ((rank * chunk_octets + octet) * 32 + lane) * 16;
        if (owner == rank) {
          *in_scratch<float4>(slot) = make_float4(four[0], four[1], four[2], four[3]);
        } else {
          send_four(in_block(scratch + slot, owner), four, in_block(gathered, owner));
        }
      }
    __syncwarp();
    barrier_wait(gathered, 0);
    for_each_run(0, [&](int run, Place, int row, int column) {
      EACH (split, splits)
        EACH (v, width) {
          const int holder = row % 8 * 4 + column % 8 / 2 + v / 2;
          const float part = in_scratch<float>(((split * chunk_octets + column / 8) * 32 + holder) *
                                               16)[row / 8 * 2 + (column + v) % 2];
          totals[run][v] = split == 0 ? part : totals[run][v] + part;
        }
    });
  }

  DEVICE void write_chunk(int chunk, const float* sums) const {
    float totals[lane_runs][width];
    if constexpr (splits > 1) {
      exchange(sums, totals);
    } else {
      transpose(chunk, sums, totals);
    }
    for_each_run(chunk, [&](int run, Place place, int, int) {
      Epilogue::Result results[width];
      epilogues[chunk][run].apply(a, place, totals[run], results);
      if (place.has_row && place.has_column)
        store_run(Epilogue::output(a) + (index_t(place.row) * columns + place.column), results);
    });
  }

  DEVICE void write(const float (&sums)[group_slabs][tile_columns / 2]) {
    EACH (chunk, chunks) {
      if (chunk + chunks_ahead < chunks) fetch(chunk + chunks_ahead);
      write_chunk(chunk, sums[chunk / slab_chunks] + chunk % slab_chunks * chunk_octets * 4);
    }
  }
};
