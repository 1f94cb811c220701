#pragma once

#include <vector>

#include "roost/operators.h"

namespace roost {

/// One scalar step of a kernel's body. Movement nodes leave no terms: they end up in the loads' offsets.
struct Term {
  enum class Kind : uint8_t {
    Constant,     ///< `value`
    Index,        ///< `index`, as an Int64
    Load,         ///< Element `index` of `argument`, widened from its dtype
    Map,          ///< `op` of the operands; a Cast converts to `type`
    Narrow,       ///< The operand after a trip through `storage`: rounded, or wrapped
    Subscript,    ///< See below
    Reduce,       ///< `reduction` of the operand over the kernel's last axis; the same for a whole row
    Scan,         ///< Running `reduction` of the operand along the kernel's last axis, inclusive
    Accumulator,  ///< In a product's epilogue: the sum, with the bias
  };
  // A Subscript says whether its Int64 operand lies in [0, `index`), as a Bool. It also defines index
  // variable `variable`: the operand if so, else 0. If not, it writes {`site`, operand} to the Fault that
  // `argument` points at.

  Kind kind = Kind::Constant;
  /// Bool, Int64, Float32 or Float64.
  DType type = DType::Float32;
  /// Earlier terms. For an Index or a Load: the Subscripts whose variables `index` uses.
  std::vector<int> operands = {};

  Scalar value = false;
  Size index = 0;
  /// A position in Kernel::arguments.
  int argument = -1;
  MapOp op = MapOp::Cast;
  ReduceOp reduction = ReduceOp::Sum;
  DType storage = DType::Float32;
  int variable = -1;
  int site = 0;
};

/// Writes `term`, narrowed to the argument's dtype, to element `offset` of `argument`.
struct Store {
  int argument = 0;
  Size offset;
  int term = 0;
  /// The term is a result of the whole row: it is written once for each row, even an empty one.
  bool per_row = false;
};

/// Index variable i is the position along the kernel's axis i; Subscripts define those after the axes.
/// Every load is in bounds at every position, and a formula never loads from a buffer that it stores to.
struct Formula {
  std::vector<Term> terms;
  std::vector<Store> stores;
};

/// What a kernel leaves behind when an index is out of range. `site` is zero while nothing has gone wrong.
struct Fault {
  int64_t site = 0;
  int64_t value = 0;
};

}  // namespace roost
