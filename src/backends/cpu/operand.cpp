#include "backends/cpu/operand.h"

#include <array>

namespace roost::cpu {
namespace {

/// The elements that are converted at a time.
constexpr int64_t piece_elements = 1024;

}  // namespace

BlockReader::BlockReader(DType from, DType to)
    : from_bytes_(element_bytes(from)),
      to_bytes_(element_bytes(to)),
      from_moves_(move_routines(from)),
      to_moves_(move_routines(to)) {
  const DType between = arithmetic_type(from);
  if (between != from) conversions_.push_back(convert_routine(from, between));
  if (between != to) conversions_.push_back(convert_routine(between, to));
}

void BlockReader::read(Rows<void> to, const void* from, Strides strides, int64_t rows,
                       int64_t columns) const {
  if (rows == 0 || columns == 0) return;
  if (!converts()) return to_moves_.copy(to.data, {to.pitch, 1}, from, strides, rows, columns);
  const bool is_dense = strides.column == 1 && strides.row == columns && to.pitch == columns;
  if (is_dense && conversions_.size() == 1 && rows * columns % lane_group == 0) {
    return conversions_[0](to.data, from, from, from, rows * columns);
  }

  alignas(64) std::array<std::array<std::byte, piece_elements * sizeof(double)>, 2> pieces;
  // Square pieces use whole cache lines of a block that is transposed.
  const int64_t piece_columns = std::min(columns, strides.column == 1 ? piece_elements : 32);
  const int64_t piece_rows = piece_elements / piece_columns;
  for (int64_t row = 0; row < rows; row += piece_rows) {
    for (int64_t column = 0; column < columns; column += piece_columns) {
      const int64_t height = std::min(piece_rows, rows - row);
      const int64_t width = std::min(piece_columns, columns - column);
      std::byte* piece = pieces[0].data();
      std::byte* spare = pieces[1].data();
      const int64_t offset = row * strides.row + column * strides.column;
      from_moves_.copy(piece, {width, 1}, static_cast<const std::byte*>(from) + offset * from_bytes_, strides,
                       height, width);
      for (MapRoutine convert : conversions_) {
        convert(spare, piece, piece, piece, height * width);
        std::swap(piece, spare);
      }
      to_moves_.copy(static_cast<std::byte*>(to.data) + (row * to.pitch + column) * to_bytes_, {to.pitch, 1},
                     piece, {width, 1}, height, width);
    }
  }
}

}  // namespace roost::cpu
