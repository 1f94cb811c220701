// Quotients and remainders of Sizes. These rules are what turn chains of reshapes back into plain strides.
#include <algorithm>
#include <numeric>

#include "core/factor.h"

namespace roost {
namespace {

struct Division {
  Size quotient;
  Size remainder;
};

Monomial leading_monomial(const Size& size) {
  return size.is_constant() ? Monomial{size.constant_term(), {}} : size.monomials().back();
}

bool remove_factor(std::vector<FactorPtr>& factors, const Factor& factor) {
  const auto found =
      std::ranges::find_if(factors, [&](const FactorPtr& other) { return compare(*other, factor) == 0; });
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

std::optional<Size> divide_monomial(Monomial dividend, const Monomial& divisor) {
  if (apply(Factor::Kind::Mod, dividend.coefficient, divisor.coefficient) != 0) return std::nullopt;
  dividend.coefficient = apply(Factor::Kind::FloorDiv, dividend.coefficient, divisor.coefficient);
  for (const FactorPtr& factor : divisor.factors) {
    if (!remove_factor(dividend.factors, *factor)) return std::nullopt;
  }
  return to_size(dividend);
}

/// Long division by a divisor that is not zero: a = quotient * b + remainder.
Division divide(const Size& a, const Size& b) {
  const Monomial leading = leading_monomial(b);
  Division result{0, 0};
  Size rest = a;
  while (!rest.is_constant()) {
    const Monomial next = leading_monomial(rest);
    if (const auto part = divide_monomial(next, leading)) {
      result.quotient = add_polynomials(result.quotient, *part);
      rest = add_polynomials(rest, -(*part * b));
    } else {
      result.remainder = add_polynomials(result.remainder, to_size(next));
      rest = add_polynomials(rest, -to_size(next));
    }
  }
  if (b.is_constant()) {
    result.quotient =
        add_polynomials(result.quotient, apply(Factor::Kind::FloorDiv, rest.constant(), b.constant()));
    rest = apply(Factor::Kind::Mod, rest.constant(), b.constant());
  }
  result.remainder = add_polynomials(result.remainder, rest);
  return result;
}

bool lies_below(const Size& value, const Size& limit) {
  return provably_le(0, value) && provably_le(value + 1, limit);
}

/// Finds a divisor g of b for which a = g * quotient + remainder with 0 <= remainder < g.
std::optional<std::pair<Size, Division>> split_common_factor(const Size& a, const Size& b) {
  const Monomial divisor = leading_monomial(b);
  if (to_size(divisor) != b) return std::nullopt;
  for (const Monomial& monomial : a.monomials()) {
    Monomial common{std::gcd(monomial.coefficient, divisor.coefficient), {}};
    std::vector<FactorPtr> available = divisor.factors;
    for (const FactorPtr& factor : monomial.factors) {
      if (factor->range.min >= 0 && remove_factor(available, *factor)) common.factors.push_back(factor);
    }
    const Size scale = to_size(common);
    if (scale == 1 || scale == b) continue;
    const Division parts = divide(a, scale);
    if (parts.remainder == 0 || lies_below(parts.remainder, scale)) return std::pair{scale, parts};
  }
  return std::nullopt;
}

/// Both results, for a divisor that is never negative.
Division floor_divide(const Size& a, const Size& b) {
  const auto [whole, rest] = divide(a, b);
  if (rest == 0 || lies_below(rest, b)) return {whole, rest};
  if (rest == -1) return {whole - 1, b - 1};
  if (const auto split = split_common_factor(rest, b)) {
    const auto& [scale, parts] = *split;
    const Division reduced = floor_divide(parts.quotient, divide(b, scale).quotient);
    return {add_polynomials(whole, reduced.quotient),
            add_polynomials(reduced.remainder * scale, parts.remainder)};
  }
  const Factor* modulo = sole_factor(rest, Factor::Kind::Mod);
  if (modulo != nullptr && modulo->right.lower_bound() >= 0) {
    if (const auto count = exact_div(modulo->right, b)) {
      const Division inner = floor_divide(modulo->left, b);
      return {add_polynomials(whole, mod(inner.quotient, *count)), inner.remainder};
    }
  }
  const Factor* nested = sole_factor(rest, Factor::Kind::FloorDiv);
  const Size quotient = nested != nullptr && nested->right.lower_bound() >= 0
                            ? floor_div(nested->left, nested->right * b)
                            : make_factor(Factor::Kind::FloorDiv, rest, b);
  return {add_polynomials(whole, quotient), make_factor(Factor::Kind::Mod, rest, b)};
}

Division divide_as_python(const Size& a, const Size& b) {
  if (b == 0) return {0, 0};
  if (a.is_constant() && b.is_constant()) {
    return {apply(Factor::Kind::FloorDiv, a.constant(), b.constant()),
            apply(Factor::Kind::Mod, a.constant(), b.constant())};
  }
  if (b.lower_bound() >= 0) return floor_divide(a, b);
  if (b.upper_bound() <= 0) {
    const Division mirrored = floor_divide(-a, -b);
    return {mirrored.quotient, -mirrored.remainder};
  }
  return {make_factor(Factor::Kind::FloorDiv, a, b), make_factor(Factor::Kind::Mod, a, b)};
}

/// sum - part, if every monomial of `part` cancels.
std::optional<Size> cancel(const Size& sum, const Size& part) {
  Size rest = add_polynomials(sum, -part);
  const bool cancels =
      !part.is_constant() && rest.monomials().size() + part.monomials().size() == sum.monomials().size();
  return cancels ? std::optional(std::move(rest)) : std::nullopt;
}

/// Joins scale * (x % d), a monomial of `sum`, with scale * d * (x / d) or scale * d * (x / d % e).
std::optional<Size> join_remainder(const Size& sum, const Size& scale, const FactorPtr& remainder) {
  const Size& x = remainder->left;
  const Size& d = remainder->right;
  if (d.lower_bound() < 0) return std::nullopt;
  const Size others = add_polynomials(sum, -(scale * to_size(remainder)));
  const Size quotient = floor_div(x, d);
  if (const auto rest = cancel(others, scale * d * quotient)) return add_polynomials(*rest, scale * x);
  for (const Monomial& monomial : others.monomials()) {
    for (size_t i = 0; i < monomial.factors.size(); ++i) {
      const Factor& digit = *monomial.factors[i];
      if (digit.kind == Factor::Kind::Mod && digit.left == quotient && digit.right.lower_bound() >= 0 &&
          cofactor(monomial, i) == scale * d) {
        return add_polynomials(add_polynomials(others, -to_size(monomial)), scale * mod(x, d * digit.right));
      }
    }
  }
  return std::nullopt;
}

std::optional<Size> recombine_once(const Size& sum) {
  for (const Monomial& monomial : sum.monomials()) {
    for (size_t i = 0; i < monomial.factors.size(); ++i) {
      if (monomial.factors[i]->kind != Factor::Kind::Mod) continue;
      if (auto joined = join_remainder(sum, cofactor(monomial, i), monomial.factors[i])) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

int64_t apply(Factor::Kind kind, int64_t left, int64_t right) {
  if (kind == Factor::Kind::Min) return std::min(left, right);
  if (kind == Factor::Kind::Max) return std::max(left, right);
  if (right == 0) return 0;
  if (right == -1) return kind == Factor::Kind::Mod ? 0 : static_cast<int64_t>(-static_cast<uint64_t>(left));
  const int64_t remainder = left % right;
  const bool round_down = remainder != 0 && (remainder < 0) != (right < 0);
  if (kind == Factor::Kind::Mod) return round_down ? remainder + right : remainder;
  return left / right - (round_down ? 1 : 0);
}

Size recombine(Size sum) {
  while (sum.monomials().size() > 1) {
    const auto joined = recombine_once(sum);
    if (!joined) break;
    sum = *joined;
  }
  return sum;
}

Size floor_div(const Size& a, const Size& b) { return divide_as_python(a, b).quotient; }
Size ceil_div(const Size& a, const Size& b) {
  return b.lower_bound() >= 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}
Size mod(const Size& a, const Size& b) { return divide_as_python(a, b).remainder; }

std::optional<Size> exact_div(const Size& a, const Size& b) {
  if (b == 0) return std::nullopt;
  Division parts = divide(a, b);
  return parts.remainder == 0 ? std::optional(std::move(parts.quotient)) : std::nullopt;
}

}  // namespace roost
