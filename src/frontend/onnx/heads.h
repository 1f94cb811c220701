#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "frontend/onnx/call.h"

/// What the attention operators share. Queries, keys and values are [B, S, heads, D], as op::Attention has
/// them.
namespace roost::onnx {

/// From [B, S, heads * D].
Term split_heads(const Term& x, std::string_view name, int64_t heads);
Term join_heads(const Term& x);
/// To or from [B, heads, S, D].
Term swap_heads(const Term& x, std::string_view name = "an operand");
/// `x` after `past`, which is [B, heads, S, D] or null.
Term after_past(Value past, const Term& x);

/// The attribute "scale", or one over the root of q's last size if that is absent or zero.
double scale_of(Call& call, const Term& q);

struct Attending {
  double scale = 1;
  std::optional<Size> causal_offset = std::nullopt;
  /// Each broadcasts to [B, H, Q, K]. A Bool one keeps where it is true, and a float one is added.
  std::vector<Value> masks = {};
  /// If positive, scores become cap * tanh(score / cap) before they are masked.
  double cap = 0;
  /// [H] or null: one more score in each row, with no value.
  Value sinks = nullptr;
};

/// A row that is wholly masked gives zeros.
Term attend(const Term& q, const Term& k, const Term& v, const Attending& how);

/// The way to the weights, each step [B, H, Q, K] in the arithmetic type.
struct AttentionSteps {
  Term scaled;
  Term capped;
  Term masked;
  Term weights;
};
AttentionSteps attention_steps(const Term& q, const Term& k, const Attending& how);
/// weights @ v, as [B, Q, H, E] in v's dtype.
Term mix(const Term& weights, const Term& v);

/// Turns pairs of x's first features by angles whose cosines and sines are [B, S, pairs]. A pair is two
/// neighbours if `interleaved`, and else lies `pairs` apart.
Term rotate(const Term& x, const Term& cosines, const Term& sines, bool interleaved);
/// The same, with the first `pairs` columns of two tables' rows at `positions`, which is [B, S].
Term rotate_at(const Term& x, const Term& cosines, const Term& sines, Value positions, const Size& pairs,
               bool interleaved);

}  // namespace roost::onnx
