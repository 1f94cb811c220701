#pragma once

#include <vector>

#include "backends/cpu/simd/routines.h"
#include "target/kernel.h"

namespace roost::cpu {

/// Bits that say along which directions a value changes. A kernel's columns are its last axis, and its
/// rows are the positions of all the others.
enum Variation : uint8_t { Fixed = 0, ByRow = 1, ByColumn = 2, ByBoth = 3 };

/// One vector loop over a tile of rows and columns. Its value is a dense tile if it varies by column, and
/// has one element for each row if not. Index arithmetic is made of instructions too.
struct Instruction {
  enum class Kind : uint8_t {
    Constant,     ///< `constant`
    Parameter,    ///< `size`
    Position,     ///< The index along `axis`
    Spread,       ///< (a value for each row), repeated along the row
    Map,          ///< `map` of the operands
    Fold,         ///< `along_row` of the operand
    Scan,         ///< Likewise
    Accumulator,  ///< A product's sums
    Load,         ///< (the offset of each row's column 0), with columns `size` apart
    Gather,       ///< (the offset of each element)
    Store,        ///< (offsets as for a Load, value)
    Scatter,      ///< (offsets as for a Gather, value)
    Check,        ///< (whether in range, index): reports an index out of range at `site`
  };

  Kind kind = Kind::Constant;
  /// Of the value, or of what is stored.
  DType dtype = DType::Int64;
  std::vector<int> operands = {};
  uint8_t varies = Fixed;

  /// An element of `dtype` in its first bytes.
  uint64_t constant = 0;
  /// Free of index variables.
  Size size = 0;
  int axis = 0;
  /// A position in Plan::buffers.
  int buffer = 0;
  int site = 0;
  MapRoutine map = nullptr;
  RowRoutine along_row = nullptr;
  MoveRoutines moves = {};
  int64_t element_bytes = 0;
  /// Whether it takes several times as long as an addition.
  bool is_costly = false;

  bool is_wide() const { return (varies & ByColumn) != 0; }
  /// The moves of the tile after which it must run again.
  uint8_t triggers() const { return kind == Kind::Fold ? uint8_t{ByBoth} : varies; }
  bool has_effect() const { return kind == Kind::Store || kind == Kind::Scatter || kind == Kind::Check; }
};

/// Positions of instructions, in order.
using Pass = std::vector<int>;

/// A Formula in the form that Interpreter runs. It serves every shape.
struct Program {
  Shape extents;
  /// Operands come earlier.
  std::vector<Instruction> instructions;

  /// All that there is to do for a tile that holds whole rows.
  Pass whole_rows;
  /// Longer rows take each of these over all their tiles in turn, since a fold is done only at the end.
  std::vector<Pass> split_rows;
  /// For rows with no columns.
  Pass empty_rows;

  /// For each instruction with a wide value, which of the `slot_count` tiles holds it.
  std::vector<int> slots;
  int slot_count = 0;

  bool has(Instruction::Kind kind) const;
};

/// `sums` is the dtype of what an Accumulator term reads.
Program make_program(const Shape& extents, const Formula& formula, const std::vector<Argument>& arguments,
                     DType sums = DType::Float32);

/// Fills in the passes and the slots.
void schedule(Program& program);

}  // namespace roost::cpu
