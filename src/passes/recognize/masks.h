#pragma once

#include <optional>
#include <vector>

#include "passes/recognize/matching.h"

namespace roost {

/// An attention's masks, each [B, H, Q, K], taken apart into what is causal and what must be read.
class Masks {
 public:
  Masks(Simplifier& make, std::optional<Size> causal_offset)
      : make_(make), causal_offset_(std::move(causal_offset)) {}

  /// A Bool mask keeps where it is true; a float one is added to the scores.
  void add(Value mask);

  /// Makes the Attention node.
  Value attend(Value q, Value k, Value v, op::Attention attributes);

 private:
  /// Each gives the parts that `mask` splits into, which may be none, or nothing if it does not split.
  std::optional<std::vector<Value>> split_condition(Value mask);
  std::optional<std::vector<Value>> split_addend(Value mask);
  std::optional<Size> causal_offset_of(Value condition);
  /// Whether a row may be left with no key, and so has to average the values.
  bool replace_finite_causal_addend();
  Value combine();

  Simplifier& make_;
  std::optional<Size> causal_offset_;
  std::vector<Value> conditions_;
  std::vector<Value> addends_;
};

/// Whether adding `value` to a score of `dtype` leaves `value`, whose weight beside any other score is zero.
bool swamps_scores(double value, DType dtype);

}  // namespace roost
