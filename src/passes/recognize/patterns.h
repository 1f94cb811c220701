#pragma once

#include "passes/recognize/matching.h"

namespace roost {

// Each function gives what replaces the pattern that ends at the float `root`, or null if there is none.

Value match_gelu(Simplifier& make, Value root);
Value match_softmax(Simplifier& make, Value root);
/// A norm with no scale or shift.
Value match_norm(Simplifier& make, Value root);
/// A norm's scale or shift, applied after it.
Value match_norm_parameter(Simplifier& make, Value root, const Origins& origins);
Value match_bias(Simplifier& make, Value root, const Origins& origins);
Value match_attention(Simplifier& make, Value root, const Origins& origins);
/// An Attention node with the plainest mask and the fewest key heads that mean the same.
Value refine_attention(Simplifier& make, Value root);

}  // namespace roost
