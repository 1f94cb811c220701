#pragma once

#include "frontend/term.h"
#include "frontend/window.h"
#include "ir/windows.h"

namespace roost::frontend {

/// Windows on the last axes of a tensor, and what can be computed over each.
class Pooling {
 public:
  /// See `slide`.
  Pooling(const Term& x, const Slidings& slidings, bool rounds_up);
  /// Adaptive: this many windows along each axis cover it as evenly as they can.
  Pooling(const Term& x, const Shape& lengths);

  /// The sizes of the axes that the windows are on.
  Shape space() const { return {x_->shape().begin() + first_axis_, x_->shape().end()}; }

  Value maximum() const;
  /// The element of `numbers`, an Int64 tensor that broadcasts to x's shape and rises along the windows, at
  /// each window's first maximum or last NaN.
  Value place_of_maximum(Value numbers) const;
  /// These three are in x's arithmetic type.
  Term sum() const;
  Term mean(bool counts_padding = false) const;
  Term norm(double order) const;

 private:
  Term fold(ReduceOp op, const Term& x) const;

  Term x_;
  int first_axis_;
  std::vector<AxisReads> reads_;
  /// The same, with the declared padding counting as inside.
  std::vector<AxisReads> padded_reads_;
  /// One window holds everything.
  bool is_global_ = true;
  /// What stands in for padding is elsewhere in the same window, so it cannot change a maximum.
  bool padding_repeats_ = true;
};

/// Zeros with `space` in the place of x's last axes, and each element of `x` at its row-major position there.
Value unpool(GraphBuilder& builder, Value x, Value positions, const Shape& space);

}  // namespace roost::frontend
