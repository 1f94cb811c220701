// Strided copies that may convert between float types, many in one launch. See backends/cuda/mover.cpp.
#pragma once

#include "storage.cuh"

enum Kind : uint8 { bits8, bits16, bits32, bits64, is_float16, is_bfloat16, is_float32, is_float64 };
enum Way : uint8 { direct, transposing, words, narrowing };

struct Axis {
  int64 extent, to_stride, from_stride;
};

struct Move {
  char* to;
  const char* from;
  int32 first_block, number;
  Kind to_kind, from_kind;
  Way way;
  uint8 column_bits, rank, is_checked;
  // A tile's columns and rows, then the rest.
  Axis axes[most_axes];
};

struct Moves {
  int32* overflow;
  int64 count;
  Move at[most_moves];
};

DEVICE int width_of(Kind kind) {
  return kind <= bits64 ? 1 << kind : (kind <= is_bfloat16 ? 2 : 1 << (kind - 4));
}

DEVICE uint64 load(const char* base, int64 index, int width) {
  if (width == 4) return reinterpret_cast<const uint32*>(base)[index];
  if (width == 2) return reinterpret_cast<const uint16*>(base)[index];
  return width == 8 ? reinterpret_cast<const uint64*>(base)[index] : uint8(base[index]);
}

DEVICE void store(char* base, int64 index, int width, uint64 bits) {
  if (width == 4) reinterpret_cast<uint32*>(base)[index] = bits;
  if (width == 2) reinterpret_cast<uint16*>(base)[index] = bits;
  if (width == 8) reinterpret_cast<uint64*>(base)[index] = bits;
  if (width == 1) base[index] = bits;
}

DEVICE float as_float(uint64 bits, Kind kind) {
  if (kind == is_float32) return __uint_as_float(bits);
  if (kind == is_bfloat16) return __uint_as_float(uint32(bits) << 16);
  float16 half;
  half.bits = bits;
  return kind == is_float16 ? widen(half) : float(__longlong_as_double(bits));
}

DEVICE bool is_infinite(float x) { return (__float_as_uint(x) & 0x7fffffff) == 0x7f800000; }

DEVICE uint64 convert(uint64 bits, Kind from, Kind to, bool& overflows) {
  if (from == to) return bits;
  const float value = as_float(bits, from);
  if (to == is_float64) return __double_as_longlong(value);
  const uint32 result = to == is_float32 ? __float_as_uint(value)
                                         : (to == is_float16 ? float16(value).bits : bfloat16(value).bits);
  const bool was_infinite = from == is_float64 ? bits << 1 == 0xffe0000000000000 : is_infinite(value);
  overflows |= is_infinite(as_float(result, to)) && !was_infinite;
  return result;
}

// The move's one axis counts words of 16 bytes.
DEVICE void copy_words(const Move& move, int64 block) {
  constexpr int steps = tile_elements / threads / 2;
  const int64 first = block * steps * threads + threadIdx.x, count = move.axes[0].extent;
  uint4 held[steps];
  EACH (i, steps)
    held[i] =
        load_if(first + i * threads < count, reinterpret_cast<const uint4*>(move.from) + first + i * threads);
  EACH (i, steps)
    if (first + i * threads < count) reinterpret_cast<uint4*>(move.to)[first + i * threads] = held[i];
}

// The move's one axis counts runs of four Float32 values.
template <class T>
DEVICE bool narrow_runs(const Move& move, int64 block) {
  constexpr int steps = tile_elements / threads / 2;
  // The least that rounds to infinity.
  const float limit = __uint_as_float(is_same<T, float16> ? 0x477ff000 : 0x7f7f8000);
  const int64 first = block * steps * threads + threadIdx.x, count = move.axes[0].extent;
  Pack<float, 4> held[steps];
  EACH (i, steps)
    held[i] = load_if(first + i * threads < count,
                      reinterpret_cast<const Pack<float, 4>*>(move.from) + first + i * threads);
  bool overflows = false;
  EACH (i, steps) {
    EACH (j, 4) overflows |= fabsf(held[i].at[j]) >= limit && !is_infinite(held[i].at[j]);
    if (move.to != nullptr && first + i * threads < count)
      store_run(reinterpret_cast<T*>(move.to) + 4 * (first + i * threads), held[i].at);
  }
  return overflows;
}

DEVICE bool move_tile(const Move& move, uint32 block) {
  constexpr int side = 64;
  __shared__ uint32 turned[side][side + 1];
  const Axis columns = move.axes[0], rows = move.axes[1];
  const int column_bits = move.column_bits, tile_rows = tile_elements >> column_bits;
  const uint32 across = ((columns.extent - 1) >> column_bits) + 1, down = (rows.extent - 1) / tile_rows + 1;
  const int64 first_column = int64(block % across) << column_bits,
              first_row = int64(block / across % down) * tile_rows;
  int64 to = first_column * columns.to_stride + first_row * rows.to_stride;
  int64 from = first_column * columns.from_stride + first_row * rows.from_stride;
  uint32 rest = block / across / down;
  for (int i = 2; i < move.rank; ++i) {
    const uint32 extent = move.axes[i].extent;
    to += rest % extent * move.axes[i].to_stride;
    from += rest % extent * move.axes[i].from_stride;
    rest /= extent;
  }

  const Kind to_kind = move.to_kind, from_kind = move.from_kind;
  const int to_width = width_of(to_kind), from_width = width_of(from_kind);
  const bool turns = move.way == transposing;
  const auto is_inside = [&](int row, int column) {
    return first_row + row < rows.extent && first_column + column < columns.extent;
  };
  const auto read = [&](int row, int column) {
    return load(move.from, from + row * rows.from_stride + column * columns.from_stride, from_width);
  };
  if (turns) {
#pragma unroll 4
    for (int i = threadIdx.x; i < tile_elements; i += threads) {
      if (is_inside(i % side, i / side)) turned[i % side][i / side] = read(i % side, i / side);
    }
    __syncthreads();
  }
  bool overflows = false;
#pragma unroll 1
  for (int i = threadIdx.x; i < tile_elements; i += threads) {
    const int row = i >> column_bits, column = i - (row << column_bits);
    if (!is_inside(row, column)) continue;
    const uint64 bits =
        convert(turns ? turned[row][column] : read(row, column), from_kind, to_kind, overflows);
    if (move.to != nullptr)
      store(move.to, to + row * rows.to_stride + column * columns.to_stride, to_width, bits);
  }
  return overflows;
}

extern "C" __global__ void __launch_bounds__(threads) KERNEL_NAME(const __grid_constant__ Moves moves) {
  int index = 0;
  for (int step = 16; step > 0; step /= 2) {
    if (index + step < moves.count && moves.at[index + step].first_block <= int(blockIdx.x)) index += step;
  }
  const Move& move = moves.at[index];
  const uint32 block = blockIdx.x - move.first_block;
  bool overflows = false;
  if (move.way == words) {
    copy_words(move, block);
  } else if (move.way == narrowing) {
    overflows =
        move.to_kind == is_float16 ? narrow_runs<float16>(move, block) : narrow_runs<bfloat16>(move, block);
  } else {
    overflows = move_tile(move, block);
  }
  if (overflows && move.is_checked) *moves.overflow = move.number;
}
