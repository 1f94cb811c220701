#include "backends/cpu/interpreter.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

namespace roost::cpu {
namespace {

using Kind = Instruction::Kind;

constexpr int64_t widest_element = 8;

/// Rows whose offsets are evenly spaced.
struct Run {
  int64_t rows;
  int64_t pitch;
};

Run run_at(const int64_t* offsets, int64_t rows) {
  Run run{1, rows > 1 ? offsets[1] - offsets[0] : 0};
  while (run.rows < rows && offsets[run.rows] - offsets[run.rows - 1] == run.pitch) ++run.rows;
  return run;
}

}  // namespace

BoundProgram::BoundProgram(const Program& source, std::span<const int64_t> symbols)
    : program(source), extents(evaluate(source.extents, symbols)), bindings(source.instructions.size()) {
  for (int position : program.whole_rows) {
    bindings[position].size = program.instructions[position].size.evaluate(symbols);
  }
}

void BoundProgram::place(ScratchLayout& layout, int64_t rows, int64_t elements) {
  const auto reserve = [&](int64_t count) {
    return layout.reserve(round_up(count, lane_group) * widest_element);
  };
  addresses = reserve(std::ssize(bindings));
  std::vector<int64_t> slots(program.slot_count);
  for (int64_t& slot : slots) slot = reserve(elements);
  for (int position : program.whole_rows) {
    const Instruction& instruction = program.instructions[position];
    if (instruction.has_effect()) continue;
    bindings[position].value = instruction.is_wide() ? slots[program.slots[position]] : reserve(rows);
    if (instruction.along_row != nullptr) bindings[position].carry = reserve(rows);
  }
}

Interpreter::Interpreter(const BoundProgram& bound, void* const* buffers, std::byte* scratch)
    : bound_(bound),
      buffers_(buffers),
      scratch_(scratch),
      values_(part_at<const void*>(scratch, bound.addresses)) {}

void Interpreter::run(const Pass& pass, const Tile& tile, Rows<const void> sums) {
  const bool is_fresh = &pass != pass_ || tile.rows != tile_.rows || tile.columns != tile_.columns;
  const int moved = (tile.first_row != tile_.first_row ? ByRow : Fixed) |
                    (tile.first_column != tile_.first_column ? ByColumn : Fixed);
  pass_ = &pass;
  tile_ = tile;
  sums_ = sums;
  for (int position : pass) {
    const Instruction& instruction = bound_.program.instructions[position];
    if (!is_fresh && (instruction.triggers() & moved) == 0) continue;
    const BoundProgram::Binding& binding = bound_.bindings[position];
    values_[position] = execute(instruction, binding, scratch_ + binding.value);
  }
}

const void* Interpreter::execute(const Instruction& instruction, const BoundProgram::Binding& binding,
                                 void* home) const {
  const MoveRoutines& moves = instruction.moves;
  const auto [first_row, rows, first_column, columns] = tile_;
  const int64_t count = rows * columns_of(instruction);
  switch (instruction.kind) {
    case Kind::Constant: moves.copy(home, {}, &instruction.constant, {0, 0}, 1, rows); break;
    case Kind::Parameter: std::fill_n(static_cast<int64_t*>(home), rows, binding.size); break;
    case Kind::Position: count_along(instruction.axis, static_cast<int64_t*>(home)); break;
    case Kind::Spread: moves.copy(home, {columns, 1}, operand(instruction, 0), {1, 0}, rows, columns); break;
    case Kind::Map: {
      const size_t last = instruction.operands.size() - 1;
      instruction.map(home, operand(instruction, 0), operand(instruction, std::min<size_t>(1, last)),
                      operand(instruction, last), count);
      break;
    }
    case Kind::Fold:
    case Kind::Scan:
      instruction.along_row(home, scratch_ + binding.carry, columns == 0 ? home : operand(instruction, 0),
                            rows, columns, first_column == 0);
      break;
    case Kind::Accumulator:
      if (sums_.pitch == columns) return sums_.data;
      moves.copy(home, {columns, 1}, sums_.data, {sums_.pitch, 1}, rows, columns);
      break;
    case Kind::Load: return load(instruction, binding.size, static_cast<std::byte*>(home));
    case Kind::Gather:
      moves.gather(home, buffers_[instruction.buffer], operand<int64_t>(instruction, 0), count);
      break;
    case Kind::Store: store(instruction, binding.size); break;
    case Kind::Scatter:
      moves.scatter(buffers_[instruction.buffer], operand(instruction, 1), operand<int64_t>(instruction, 0),
                    count);
      break;
    case Kind::Check: check(instruction, count); break;
  }
  return home;
}

void Interpreter::count_along(int axis, int64_t* out) const {
  const Extents& extents = bound_.extents;
  if (axis + 1 == std::ssize(extents)) {
    for (int64_t row = 0; row < tile_.rows; ++row, out += tile_.columns) {
      std::iota(out, out + tile_.columns, tile_.first_column);
    }
    return;
  }
  const int64_t period =
      std::accumulate(extents.begin() + axis + 1, extents.end() - 1, int64_t{1}, std::multiplies());
  const int64_t extent = extents[axis];
  int64_t phase = tile_.first_row % period;
  int64_t index = tile_.first_row / period % extent;
  for (int64_t row = 0, rows = tile_.rows; row < rows; ++row) {
    out[row] = index;
    if (++phase < period) continue;
    phase = 0;
    index = index + 1 == extent ? 0 : index + 1;
  }
}

const void* Interpreter::load(const Instruction& instruction, int64_t stride, std::byte* home) const {
  const auto* offsets = operand<int64_t>(instruction, 0);
  const auto* memory = static_cast<const std::byte*>(buffers_[instruction.buffer]);
  const int64_t bytes = instruction.element_bytes;
  const int64_t columns = columns_of(instruction);
  for (int64_t row = 0; row < tile_.rows;) {
    const Run run = run_at(offsets + row, tile_.rows - row);
    const std::byte* from = memory + (offsets[row] + tile_.first_column * stride) * bytes;
    const bool is_dense = (stride == 1 || columns == 1) && (run.pitch == columns || run.rows == 1);
    // Map routines read whole groups, which must not reach past the buffer.
    if (is_dense && run.rows == tile_.rows && run.rows * columns % lane_group == 0) return from;
    std::byte* to = home + row * columns * bytes;
    if (is_dense) {
      std::memcpy(to, from, run.rows * columns * bytes);
    } else {
      instruction.moves.copy(to, {columns, 1}, from, {run.pitch, stride}, run.rows, columns);
    }
    row += run.rows;
  }
  return home;
}

void Interpreter::store(const Instruction& instruction, int64_t stride) const {
  const auto* offsets = operand<int64_t>(instruction, 0);
  auto* memory = static_cast<std::byte*>(buffers_[instruction.buffer]);
  const int64_t bytes = instruction.element_bytes;
  const int64_t columns = columns_of(instruction);
  for (int64_t row = 0; row < tile_.rows;) {
    const Run run = run_at(offsets + row, tile_.rows - row);
    std::byte* to = memory + (offsets[row] + tile_.first_column * stride) * bytes;
    const std::byte* from = operand<std::byte>(instruction, 1) + row * columns * bytes;
    if ((stride == 1 || columns == 1) && run.pitch == columns) {
      instruction.moves.copy(to, {}, from, {}, 1, run.rows * columns);
    } else {
      instruction.moves.copy(to, {run.pitch, stride}, from, {columns, 1}, run.rows, columns);
    }
    row += run.rows;
  }
}

void Interpreter::check(const Instruction& instruction, int64_t count) const {
  const auto* valid = operand<uint8_t>(instruction, 0);
  const auto* invalid = static_cast<const uint8_t*>(std::memchr(valid, 0, count));
  if (invalid == nullptr) return;
  // The first thread to claim the record fills it, so that the site and the value belong together.
  auto& fault = *static_cast<Fault*>(buffers_[instruction.buffer]);
  int64_t vacant = 0;
  if (std::atomic_ref(fault.site).compare_exchange_strong(vacant, instruction.site)) {
    fault.value = operand<int64_t>(instruction, 1)[invalid - valid];
  }
}

}  // namespace roost::cpu
