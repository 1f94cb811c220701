// The polynomial ring behind Size. Coefficients wrap, as Int64 tensors do.
#include "roost/size.h"

#include <algorithm>

#include "core/factor.h"
#include "core/fail.h"

namespace roost {
namespace {

int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

template <class T>
int compare_values(T a, T b) {
  return a < b ? -1 : (b < a ? 1 : 0);
}

/// Degree first, so that the last monomial of a Size leads in division.
int compare_factors(const Monomial& a, const Monomial& b) {
  int order = compare_values(a.factors.size(), b.factors.size());
  for (size_t i = 0; order == 0 && i < a.factors.size(); ++i) order = compare(*a.factors[i], *b.factors[i]);
  return order;
}

int compare_sizes(const Size& a, const Size& b) {
  const auto left = a.monomials();
  const auto right = b.monomials();
  int order = compare_values(left.size(), right.size());
  for (size_t i = 0; order == 0 && i < left.size(); ++i) {
    order = compare_factors(left[i], right[i]);
    if (order == 0) order = compare_values(left[i].coefficient, right[i].coefficient);
  }
  return order != 0 ? order : compare_values(a.constant_term(), b.constant_term());
}

bool is_variable(const Factor& factor) {
  return factor.kind == Factor::Kind::Symbol || factor.kind == Factor::Kind::Index;
}

Size substitute_factor(const FactorPtr& factor,
                       const std::function<std::optional<Size>(const Factor&)>& replacement) {
  if (is_variable(*factor)) {
    if (auto replaced = replacement(*factor)) return *replaced;
  }
  const Size left = factor->left.substitute(replacement);
  const Size right = factor->right.substitute(replacement);
  if (left == factor->left && right == factor->right) return to_size(factor);
  switch (factor->kind) {
    case Factor::Kind::FloorDiv: return floor_div(left, right);
    case Factor::Kind::Mod: return mod(left, right);
    case Factor::Kind::Min: return min(left, right);
    case Factor::Kind::Max: return max(left, right);
    default: return Size::index(factor->id, left);
  }
}

}  // namespace

Size::Size(int64_t constant_term, std::vector<Monomial> monomials) : constant_term_(constant_term) {
  for (Monomial& monomial : monomials) {
    std::sort(monomial.factors.begin(), monomial.factors.end(),
              [](const FactorPtr& a, const FactorPtr& b) { return compare(*a, *b) < 0; });
  }
  std::sort(monomials.begin(), monomials.end(),
            [](const Monomial& a, const Monomial& b) { return compare_factors(a, b) < 0; });
  std::vector<Monomial> merged;
  for (Monomial& monomial : monomials) {
    if (monomial.factors.empty()) {
      constant_term_ = wrapping_add(constant_term_, monomial.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back(), monomial) == 0) {
      merged.back().coefficient = wrapping_add(merged.back().coefficient, monomial.coefficient);
    } else {
      merged.push_back(std::move(monomial));
    }
  }
  std::erase_if(merged, [](const Monomial& monomial) { return monomial.coefficient == 0; });
  if (!merged.empty()) monomials_ = std::make_shared<const std::vector<Monomial>>(std::move(merged));
}

Size Size::symbol(int id, std::string name, SizeRange range) {
  return to_size(
      std::make_shared<const Factor>(Factor{Factor::Kind::Symbol, id, std::move(name), 0, 0, range}));
}

Size Size::index(int id, const Size& extent) {
  const int64_t limit = extent.upper_bound();
  if (limit <= 1) return 0;
  return to_size(
      std::make_shared<const Factor>(Factor{Factor::Kind::Index, id, "", extent, 0, {0, 0, limit - 1}}));
}

int64_t Size::constant() const {
  if (!is_constant()) fail<UnsupportedError>("expected a fixed size, found {}", to_string(*this));
  return constant_term_;
}

std::span<const Monomial> Size::monomials() const {
  return monomials_ ? std::span<const Monomial>(*monomials_) : std::span<const Monomial>();
}

int64_t Size::evaluate(std::span<const int64_t> symbols, std::span<const int64_t> indices) const {
  int64_t sum = constant_term_;
  for (const Monomial& monomial : monomials()) {
    int64_t product = monomial.coefficient;
    for (const FactorPtr& factor : monomial.factors) {
      const int64_t value = is_variable(*factor)
                                ? (factor->kind == Factor::Kind::Symbol ? symbols : indices)[factor->id]
                                : apply(factor->kind, factor->left.evaluate(symbols, indices),
                                        factor->right.evaluate(symbols, indices));
      product = wrapping_mul(product, value);
    }
    sum = wrapping_add(sum, product);
  }
  return sum;
}

Size Size::substitute(const std::function<std::optional<Size>(const Factor&)>& replacement) const {
  Size sum = constant_term_;
  for (const Monomial& monomial : monomials()) {
    Size product = monomial.coefficient;
    for (const FactorPtr& factor : monomial.factors)
      product = product * substitute_factor(factor, replacement);
    sum = add_polynomials(sum, product);
  }
  return recombine(sum);
}

bool Size::contains(const std::function<bool(const Factor&)>& predicate) const {
  for (const Monomial& monomial : monomials()) {
    for (const FactorPtr& factor : monomial.factors) {
      if (predicate(*factor)) return true;
      if (!is_variable(*factor) && (factor->left.contains(predicate) || factor->right.contains(predicate))) {
        return true;
      }
    }
  }
  return false;
}

bool Size::uses_index(int id) const {
  return contains(
      [id](const Factor& factor) { return factor.kind == Factor::Kind::Index && factor.id == id; });
}

bool Size::operator==(const Size& other) const {
  return constant_term_ == other.constant_term_ &&
         (monomials_ == other.monomials_ || compare_sizes(*this, other) == 0);
}

int compare(const Factor& a, const Factor& b) {
  if (&a == &b) return 0;
  int order = compare_values(a.kind, b.kind);
  if (order == 0) order = compare_values(a.id, b.id);
  if (order == 0) order = compare_sizes(a.left, b.left);
  return order != 0 ? order : compare_sizes(a.right, b.right);
}

Size to_size(FactorPtr factor) { return to_size(Monomial{1, {std::move(factor)}}); }

Size to_size(const Monomial& monomial) { return {0, {monomial}}; }

Size make_factor(Factor::Kind kind, const Size& left, const Size& right) {
  const SizeRange range = range_of(kind, left, right);
  if (range.min == range.max) return range.min;
  const bool commutes = kind == Factor::Kind::Min || kind == Factor::Kind::Max;
  const bool swap = commutes && compare_sizes(left, right) < 0;
  return to_size(
      std::make_shared<const Factor>(Factor{kind, 0, "", swap ? right : left, swap ? left : right, range}));
}

const Factor* sole_factor(const Size& size, Factor::Kind kind) {
  const auto monomials = size.monomials();
  if (size.constant_term() != 0 || monomials.size() != 1) return nullptr;
  const Monomial& only = monomials[0];
  const bool matches = only.coefficient == 1 && only.factors.size() == 1 && only.factors[0]->kind == kind;
  return matches ? only.factors[0].get() : nullptr;
}

Size cofactor(const Monomial& monomial, size_t position) {
  Monomial rest = monomial;
  rest.factors.erase(rest.factors.begin() + static_cast<std::ptrdiff_t>(position));
  return to_size(rest);
}

Size add_polynomials(const Size& a, const Size& b) {
  const int64_t constant = wrapping_add(a.constant_term(), b.constant_term());
  if (a.is_constant() && b.is_constant()) return constant;
  std::vector<Monomial> monomials(a.monomials().begin(), a.monomials().end());
  monomials.insert(monomials.end(), b.monomials().begin(), b.monomials().end());
  return {constant, std::move(monomials)};
}

Size operator+(const Size& a, const Size& b) { return recombine(add_polynomials(a, b)); }
Size operator-(const Size& a) { return a * -1; }
Size operator-(const Size& a, const Size& b) { return a + -b; }

Size operator*(const Size& a, const Size& b) {
  const int64_t constant = wrapping_mul(a.constant_term(), b.constant_term());
  if (a.is_constant() && b.is_constant()) return constant;
  std::vector<Monomial> monomials;
  for (const Monomial& right : b.monomials()) {
    monomials.push_back({wrapping_mul(a.constant_term(), right.coefficient), right.factors});
  }
  for (const Monomial& left : a.monomials()) {
    monomials.push_back({wrapping_mul(left.coefficient, b.constant_term()), left.factors});
    for (const Monomial& right : b.monomials()) {
      Monomial product{wrapping_mul(left.coefficient, right.coefficient), left.factors};
      product.factors.insert(product.factors.end(), right.factors.begin(), right.factors.end());
      monomials.push_back(std::move(product));
    }
  }
  return {constant, std::move(monomials)};
}

std::optional<AffineForm> affine_in_factor(const Size& size, const Factor& factor) {
  std::vector<Monomial> base;
  std::vector<Monomial> stride;
  for (Monomial monomial : size.monomials()) {
    const auto count =
        std::erase_if(monomial.factors, [&](const FactorPtr& other) { return compare(*other, factor) == 0; });
    if (count > 1) return std::nullopt;
    (count == 0 ? base : stride).push_back(std::move(monomial));
  }
  return AffineForm{{size.constant_term(), std::move(base)}, {0, std::move(stride)}};
}

std::optional<AffineForm> affine_in(const Size& size, int id) {
  const Factor* variable = nullptr;
  size.contains([&](const Factor& factor) {
    if (factor.kind == Factor::Kind::Index && factor.id == id) variable = &factor;
    return variable != nullptr;
  });
  if (variable == nullptr) return AffineForm{size, 0};
  auto form = affine_in_factor(size, *variable);
  if (!form || form->base.uses_index(id) || form->stride.uses_index(id)) return std::nullopt;
  return form;
}

}  // namespace roost
