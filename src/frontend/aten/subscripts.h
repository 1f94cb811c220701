#pragma once

#include <vector>

#include "frontend/aten/call.h"

namespace roost::aten {

bool is_mask(Value index);
/// PyTorch indexes a tensor of rank 0 as one of a single element.
Value at_least_vector(GraphBuilder& builder, Value x);

/// What `x[i, :, j]` picks, for tensors and masks `i` and `j`.
class Subscripts {
 public:
  /// An entry that is no tensor takes its whole axis.
  Subscripts(GraphBuilder& builder, Value x, const std::vector<Item>& entries);

  Value read() const;
  /// `x` with `values` there, which are broadcast.
  Value write(Value values, std::optional<ReduceOp> fold) const;

 private:
  Value gathered() const;
  /// For each axis of the result, which of `gathered`'s it is.
  std::vector<int> result_order() const;

  GraphBuilder& builder_;
  Value x_;
  std::vector<Value> indices_;
  /// The indexed axes, then the others.
  std::vector<int> order_;
  /// How many of the others stay ahead of the indices' own axes.
  int leading_ = 0;
};

}  // namespace roost::aten
