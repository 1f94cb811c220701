#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/codegen/dialect.h"
#include "target/kernel.h"

namespace roost::codegen {

/// Writes a formula's terms as statements. A thread works on `chunks` runs of `width` neighbouring columns
/// of one row. In scope are `i<axis>` for the row, and for each run its first `column[c]` and whether it is
/// `active[c]`. A term that varies along the row becomes an array `t<id>[c][v]`, any other a plain `t<id>`.
class FormulaWriter {
 public:
  FormulaWriter(const Formula& formula, std::span<const Argument> arguments, const Shape& extents,
                const Dialect& dialect = {});

  /// The most columns, up to `limit`, that the row divides into and that one instruction can move.
  int widest_run(int limit) const;
  bool varies(int term) const { return varies_[term]; }
  /// Every size that the statements compute.
  std::vector<Size> sizes() const;

  /// A Load comes in three parts, so that other work can go on while it is in flight: `declare_fetch`,
  /// `fetch` and `compute`. `guard` says whether the row exists.
  std::string declare_fetch(int term) const;
  std::string fetch(int term, std::string_view guard = "true") const;
  /// Any term but a Reduce. A Scan needs `carry<id>`, and an Accumulator needs `sums[v]`.
  std::string compute(int term) const;
  /// Folds the operand of a Reduce into `t<id>`.
  std::string accumulate(int term) const;
  std::string write(const Store& store) const;

 private:
  std::string value(int term) const;
  std::string offset(const Size& size, std::string_view column = "(column[c] + v)") const;
  std::string stored_type(int argument) const;
  std::string expression(int term) const;
  bool varies(const Size& size) const;
  bool is_contiguous(const Size& offset) const;
  /// A condition on `width` under which a run at `offset` is contiguous and aligned.
  std::string is_packed(const Size& offset) const;

  const Formula& formula_;
  std::span<const Argument> arguments_;
  const Shape& extents_;
  Dialect dialect_;
  int last_axis_;
  std::vector<bool> varies_;
  /// By index variable.
  std::vector<bool> variable_varies_;
};

}  // namespace roost::codegen
