// What can be proved about a Size from the ranges of its variables.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/factor.h"

namespace roost {
namespace {

__extension__ using Wide = __int128;
using Limits = std::numeric_limits<int64_t>;

int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, Limits::min(), Limits::max()));
}

/// Bounds saturate. Sizes count things that exist, so they fit even where the product of their ranges does
/// not.
SizeRange interval(const Size& size) {
  Wide low = size.constant_term();
  Wide high = low;
  for (const Monomial& monomial : size.monomials()) {
    Wide term_low = monomial.coefficient;
    Wide term_high = term_low;
    for (const FactorPtr& factor : monomial.factors) {
      const auto [least, most] = std::minmax({term_low * factor->range.min, term_low * factor->range.max,
                                              term_high * factor->range.min, term_high * factor->range.max});
      term_low = saturate(least);
      term_high = saturate(most);
    }
    low += term_low;
    high += term_high;
  }
  return {saturate(low), 0, saturate(high)};
}

/// base + stride * value, unless a coefficient might wrap, which would prove anything.
std::optional<Size> exact_sum(const Size& base, const Size& stride, const Size& value) {
  const auto weight = [](const Size& size) {
    double sum = std::abs(static_cast<double>(size.constant_term()));
    for (const Monomial& monomial : size.monomials())
      sum += std::abs(static_cast<double>(monomial.coefficient));
    return sum;
  };
  if (weight(base) + weight(stride) * weight(value) > 0x1.8p62) return std::nullopt;
  return add_polynomials(base, stride * value);
}

enum class Side : uint8_t { Lower, Upper };

std::vector<Size> bounds_of(const Factor& factor, Side side);

/// A bound on `size` that is free of index variables where they appear with a stride of known sign.
Size symbolic_bound(Size size, Side side) {
  const Size original = size;
  for (const Monomial& monomial : original.monomials()) {
    for (const FactorPtr& factor : monomial.factors) {
      if (factor->kind == Factor::Kind::Symbol) continue;
      const auto form = affine_in_factor(size, *factor);
      if (!form || (form->stride.lower_bound() < 0 && form->stride.upper_bound() > 0)) continue;
      const bool rising = form->stride.lower_bound() >= 0;
      const Side factor_side = rising == (side == Side::Upper) ? Side::Upper : Side::Lower;
      size = exact_sum(form->base, form->stride, bounds_of(*factor, factor_side).front()).value_or(size);
    }
  }
  return size;
}

/// Each is a bound in its own right; the most promising comes first.
std::vector<Size> bounds_of(const Factor& factor, Side side) {
  const bool upper = side == Side::Upper;
  const Size numeric = upper ? factor.range.max : factor.range.min;
  const bool positive_divisor = factor.right.lower_bound() >= 0;
  switch (factor.kind) {
    case Factor::Kind::Index: return {upper ? factor.left - 1 : 0};
    case Factor::Kind::Mod:
      if (upper && positive_divisor) return {factor.right - 1};
      break;
    case Factor::Kind::FloorDiv:
      if (positive_divisor) {
        const Size dividend = symbolic_bound(factor.left, side);
        if (dividend != factor.left) return {floor_div(dividend, factor.right)};
      }
      break;
    case Factor::Kind::Min:
    case Factor::Kind::Max:
      if (upper == (factor.kind == Factor::Kind::Min)) return {factor.left, factor.right};
      break;
    case Factor::Kind::Symbol: break;
  }
  return {numeric};
}

/// Factors are eliminated from the outside in, so that a bound's own variables can still cancel.
const Factor& outermost_factor(const Size& size) {
  const Factor* outermost = nullptr;
  for (const Monomial& monomial : size.monomials()) {
    for (const FactorPtr& factor : monomial.factors) {
      if (outermost == nullptr || compare(*factor, *outermost) > 0) outermost = factor.get();
    }
  }
  return *outermost;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): the size is not constant
}

bool provably_non_negative(const Size& size, int& budget) {
  const SizeRange range = interval(size);
  if (range.min >= 0) return true;
  if (range.max < 0 || --budget < 0) return false;

  const Factor& factor = outermost_factor(size);
  const auto form = affine_in_factor(size, factor);
  if (!form) return false;
  const auto holds = [&](const std::optional<Size>& bound) {
    return bound && provably_non_negative(*bound, budget);
  };
  const auto holds_at = [&](const Size& value) { return holds(exact_sum(form->base, form->stride, value)); };
  if (factor.kind == Factor::Kind::Min || factor.kind == Factor::Kind::Max) {
    if (holds_at(factor.left) && holds_at(factor.right)) return true;
  }
  const bool rising = provably_non_negative(form->stride, budget);
  if (!rising && !provably_non_negative(-form->stride, budget)) return false;
  if (factor.kind == Factor::Kind::FloorDiv && factor.right.is_constant()) {
    // d * (x / d) lies in [x - d + 1, x].
    const Size scaled = rising ? factor.left - factor.right + 1 : factor.left;
    const std::optional<Size> base = exact_sum(0, form->base, factor.right);
    if (base && holds(exact_sum(*base, form->stride, scaled))) return true;
  }
  return std::ranges::any_of(bounds_of(factor, rising ? Side::Lower : Side::Upper), holds_at);
}

}  // namespace

int64_t Size::lower_bound() const { return interval(*this).min; }
int64_t Size::upper_bound() const { return interval(*this).max; }

SizeRange range_of(Factor::Kind kind, const Size& left, const Size& right) {
  const SizeRange a = interval(left);
  const SizeRange b = interval(right);
  if (kind == Factor::Kind::Min || kind == Factor::Kind::Max) {
    return {apply(kind, a.min, b.min), 0, apply(kind, a.max, b.max)};
  }
  if (b.min < 0) {
    const SizeRange limit = kind == Factor::Kind::Mod ? b : a;
    const Wide magnitude = std::max<Wide>(-Wide{limit.min}, limit.max);
    return {saturate(-magnitude), 0, saturate(magnitude)};
  }
  if (kind == Factor::Kind::Mod) {
    const int64_t top = std::max<int64_t>(b.max - 1, 0);
    return {0, 0, a.min >= 0 ? std::min(a.max, top) : top};
  }
  const int64_t least = std::max<int64_t>(b.min, 1);
  const auto [low, high] =
      std::minmax({apply(kind, a.min, least), apply(kind, a.min, b.max), apply(kind, a.max, least),
                   apply(kind, a.max, b.max), apply(kind, a.min, b.min)});
  return {low, 0, high};
}

bool provably_le(const Size& a, const Size& b) {
  const SizeRange left = interval(a);
  const SizeRange right = interval(b);
  if (left.max <= right.min || a == b) return true;
  if (left.min > right.max) return false;
  const std::optional<Size> gap = exact_sum(b, -1, a);
  int budget = 64;
  return gap && provably_non_negative(*gap, budget);
}

Size min(const Size& a, const Size& b) {
  if (provably_le(a, b)) return a;
  return provably_le(b, a) ? b : make_factor(Factor::Kind::Min, a, b);
}

Size max(const Size& a, const Size& b) {
  if (provably_le(b, a)) return a;
  return provably_le(a, b) ? b : make_factor(Factor::Kind::Max, a, b);
}

}  // namespace roost
