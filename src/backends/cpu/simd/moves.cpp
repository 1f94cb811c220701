#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/moves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void copy_elements(T* to, Strides to_strides, const T* from, Strides from_strides, int64_t rows,
                   int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + row * to_strides.row + column * to_strides.column,
                  from + row * from_strides.row + column * from_strides.column, sizeof(T));
    }
  }
}

/// Writes dense rows, each at least a vector long, from dense rows or from one element for each.
template <bool Fills, class T>
void copy_rows(T* to, int64_t to_pitch, const T* from, int64_t from_pitch, int64_t rows, int64_t columns) {
  const hn::ScalableTag<T> tag;
  const int64_t lanes = hn::MaxLanes(tag);
  // The last vector overlaps the one before it.
  const int64_t last = columns - lanes;
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = from + row * from_pitch;
    T* target = to + row * to_pitch;
    const auto ending = Fills ? hn::Set(tag, *source) : hn::LoadU(tag, source + last);
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += lanes) {
      hn::StoreU(Fills ? ending : hn::LoadU(tag, source + i), tag, target + i);
    }
    hn::StoreU(ending, tag, target + last);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// to[i * to_pitch + j] = from[j * from_pitch + i], for i < rows and j < columns, in squares of 16 bytes a
/// side.
template <class T>
void transpose(T* to, int64_t to_pitch, const T* from, int64_t from_pitch, int64_t rows, int64_t columns) {
  const hn::Full128<T> tag;
  constexpr int side = 16 / sizeof(T);
  const int64_t whole_rows = rows - rows % side;
  const int64_t whole_columns = columns - columns % side;
  for (int64_t column = 0; column < whole_columns; column += side) {
    for (int64_t row = 0; row < whole_rows; row += side) {
      hn::Vec<hn::Full128<T>> lines[2][side];
#pragma GCC unroll 16
      for (int i = 0; i < side; ++i) lines[0][i] = hn::LoadU(tag, from + (column + i) * from_pitch + row);
      // Each round of perfect shuffles moves one bit of the line number into the lane number.
      int current = 0;
#pragma GCC unroll 4
      for (int done = 1; done < side; done *= 2, current ^= 1) {
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; ++i) {
          const auto first = lines[current][i];
          const auto second = lines[current][i + side / 2];
          lines[current ^ 1][2 * i] = hn::InterleaveLower(tag, first, second);
          lines[current ^ 1][2 * i + 1] = hn::InterleaveUpper(tag, first, second);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < side; ++i) hn::StoreU(lines[current][i], tag, to + (row + i) * to_pitch + column);
    }
  }
  copy_elements(to + whole_columns, {to_pitch, 1}, from + whole_columns * from_pitch, {1, from_pitch},
                whole_rows, columns - whole_columns);
  copy_elements(to + whole_rows * to_pitch, {to_pitch, 1}, from + whole_rows, {1, from_pitch},
                rows - whole_rows, columns);
}
#endif

template <class T>
void copy(void* to_bytes, Strides to_strides, const void* from_bytes, Strides from_strides, int64_t rows,
          int64_t columns) {
  T* to = static_cast<T*>(to_bytes);
  const T* from = static_cast<const T*>(from_bytes);
  if (to_strides.column == 1 && columns >= static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()))) {
    if (from_strides.column == 1) {
      return copy_rows<false>(to, to_strides.row, from, from_strides.row, rows, columns);
    }
    if (from_strides.column == 0) {
      return copy_rows<true>(to, to_strides.row, from, from_strides.row, rows, columns);
    }
  }
#if HWY_TARGET != HWY_SCALAR
  if (to_strides.column == 1 && from_strides.row == 1) {
    return transpose(to, to_strides.row, from, from_strides.column, rows, columns);
  }
  if (to_strides.row == 1 && from_strides.column == 1) {
    return transpose(to, to_strides.column, from, from_strides.row, columns, rows);
  }
#endif
  copy_elements(to, to_strides, from, from_strides, rows, columns);
}

template <class T>
void gather(void* tile, const void* memory, const int64_t* offsets, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<T*>(tile) + i, static_cast<const T*>(memory) + offsets[i], sizeof(T));
  }
}

template <class T>
void scatter(void* memory, const void* tile, const int64_t* offsets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<T*>(memory) + offsets[i], static_cast<const T*>(tile) + i, sizeof(T));
  }
}

template <class T>
constexpr MoveRoutines moves_of = {copy<T>, gather<T>, scatter<T>};

}  // namespace

MoveRoutines find_moves(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? moves_of<uint8_t> : moves_of<uint16_t>;
  return bytes == 4 ? moves_of<uint32_t> : moves_of<uint64_t>;
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_moves);

MoveRoutines move_routines(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_moves)(element_bytes(dtype)); }

}  // namespace roost::cpu
#endif
