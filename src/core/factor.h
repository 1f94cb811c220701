#pragma once

#include "roost/size.h"

// What the files that implement Size share.
namespace roost {

Size to_size(FactorPtr factor);
Size to_size(const Monomial& monomial);
/// The FloorDiv, Mod, Min or Max of two operands, as a factor and with no simplification.
Size make_factor(Factor::Kind kind, const Size& left, const Size& right);
/// The factor that `size` consists of, or null.
const Factor* sole_factor(const Size& size, Factor::Kind kind);
/// `monomial` less the factor at `position`.
Size cofactor(const Monomial& monomial, size_t position);

/// A total order: negative, zero or positive.
int compare(const Factor& a, const Factor& b);

/// The sum without `recombine`.
Size add_polynomials(const Size& a, const Size& b);
/// Puts d * (x / d) + x % d together again, which is what undoes one reshape by another.
Size recombine(Size sum);

/// Splits `size` into base + stride * factor, if no monomial has the factor twice.
std::optional<AffineForm> affine_in_factor(const Size& size, const Factor& factor);

SizeRange range_of(Factor::Kind kind, const Size& left, const Size& right);
int64_t apply(Factor::Kind kind, int64_t left, int64_t right);

}  // namespace roost
