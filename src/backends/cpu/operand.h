#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backends/cpu/simd/routines.h"
#include "target/kernel.h"

namespace roost::cpu {

/// Reads blocks of one dtype, with any strides, as dense rows of an arithmetic type.
class BlockReader {
 public:
  BlockReader(DType from, DType to);

  bool converts() const { return !conversions_.empty(); }
  void read(Rows<void> to, const void* from, Strides strides, int64_t rows, int64_t columns) const;

 private:
  int64_t from_bytes_;
  int64_t to_bytes_;
  MoveRoutines from_moves_;
  MoveRoutines to_moves_;
  std::vector<MapRoutine> conversions_;
};

/// A View with its sizes evaluated, to be read as `T`.
template <class T>
struct Operand {
  Operand(const View& view, const Argument& argument, const BlockReader& block_reader,
          std::span<const int64_t> symbols)
      : shape(evaluate(view.shape, symbols)),
        strides(evaluate(view.strides, symbols)),
        reader(block_reader),
        buffer_(argument.buffer),
        start_(view.offset.evaluate(symbols)),
        bytes_(element_bytes(argument.dtype)) {}

  const void* address(void* const* buffers, int64_t offset) const {
    return static_cast<const std::byte*>(buffers[buffer_]) + (start_ + offset) * bytes_;
  }

  /// Whether a block can be used where it lies.
  bool is_ready(Strides steps) const { return steps.column == 1 && !reader.converts(); }

  /// The block at `offset`, with rows that can be read on to `width`. Unless it is like that already, it is
  /// copied to `spare` and padded with zeros.
  Rows<const T> block(void* const* buffers, int64_t offset, Strides steps, int64_t rows, int64_t columns,
                      Rows<T> spare, int64_t width) const {
    const void* from = address(buffers, offset);
    if (is_ready(steps) && columns == width) return {static_cast<const T*>(from), steps.row};
    copy(spare, width, from, steps, rows, columns);
    return {spare.data, spare.pitch};
  }

  void copy(Rows<T> to, int64_t width, const void* from, Strides steps, int64_t rows, int64_t columns) const {
    reader.read({to.data, to.pitch}, from, steps, rows, columns);
    for (int64_t row = 0; row < rows && columns < width; ++row) {
      std::fill_n(to.data + row * to.pitch + columns, width - columns, T{});
    }
  }

  Extents shape;
  Extents strides;
  const BlockReader& reader;

 private:
  int buffer_;
  int64_t start_;
  int64_t bytes_;
};

}  // namespace roost::cpu
