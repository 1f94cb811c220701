#pragma once

#include <optional>
#include <vector>

#include "passes/simplify/simplifier.h"

namespace roost {

/// `x` in closed form, with a zero step wherever it does not vary. Gives nothing for values so large that
/// adding two of them might wrap, since sizes reason about true integers.
std::optional<op::Iota> as_iota(Value x);

/// Null if `iota` is canonical already.
Value canonical_iota(Simplifier& make, const op::Iota& iota);

/// Whether every element is the same.
bool is_uniform(const op::Iota& iota);
/// True only if every element is at least, or at most, `bound` for all sizes.
bool provably_at_least(const op::Iota& iota, const Size& bound);
bool provably_at_most(const op::Iota& iota, const Size& bound);

/// a + b and a - b, for operands of one shape that came from `as_iota`.
op::Iota sum(op::Iota a, const op::Iota& b);
op::Iota difference(const op::Iota& a, const op::Iota& b);
/// Gives nothing if the product might wrap.
std::optional<op::Iota> scaled(op::Iota iota, const Size& factor);

/// An operation on Int64 operands in closed form, or its outcome where their bounds decide it; else null.
Value map_iotas(Simplifier& make, MapOp op, const std::vector<Value>& operands);
/// One Iota for parts that continue each other along `axis`; else null.
Value concat_iotas(Simplifier& make, const std::vector<Value>& parts, int axis, const Shape& shape);

}  // namespace roost
