#pragma once

#include "backends/cpu/program.h"
#include "backends/cpu/step.h"

namespace roost::cpu {

/// The elements in a tile for which a program's live values fit in the first-level cache.
constexpr int64_t tile_elements = 1024;

struct Tile {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_column = 0;
  int64_t columns = 0;
};

/// A program with its sizes evaluated and its values placed in scratch memory.
struct BoundProgram {
  BoundProgram(const Program& source, std::span<const int64_t> symbols);
  /// Makes room for tiles of up to `rows` rows and `elements` elements.
  void place(ScratchLayout& layout, int64_t rows, int64_t elements);

  struct Binding {
    int64_t size = 0;
    /// Offsets in scratch memory.
    int64_t value = 0;
    int64_t carry = 0;
  };

  const Program& program;
  Extents extents;
  /// By instruction.
  std::vector<Binding> bindings;
  /// The offset of a table with the address of each instruction's value.
  int64_t addresses = 0;
};

/// Runs a program tile by tile on one thread, and keeps the values that one tile shares with the next.
class Interpreter {
 public:
  Interpreter(const BoundProgram& bound, void* const* buffers, std::byte* scratch);

  /// `sums` are the tile's for an Accumulator, with room to read on to a multiple of `lane_group`.
  void run(const Pass& pass, const Tile& tile, Rows<const void> sums = {});

 private:
  /// Returns where the value is: in `home`, or in memory that holds it in the same form.
  const void* execute(const Instruction& instruction, const BoundProgram::Binding& binding, void* home) const;
  void count_along(int axis, int64_t* out) const;
  const void* load(const Instruction& instruction, int64_t stride, std::byte* home) const;
  void store(const Instruction& instruction, int64_t stride) const;
  void check(const Instruction& instruction, int64_t count) const;

  int64_t columns_of(const Instruction& instruction) const {
    return instruction.is_wide() ? tile_.columns : 1;
  }
  template <class T = void>
  const T* operand(const Instruction& instruction, size_t which) const {
    return static_cast<const T*>(values_[instruction.operands[which]]);
  }

  const BoundProgram& bound_;
  void* const* buffers_;
  std::byte* scratch_;
  const void** values_;
  const Pass* pass_ = nullptr;
  Tile tile_;
  Rows<const void> sums_;
};

}  // namespace roost::cpu
