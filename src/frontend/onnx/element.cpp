#include "frontend/onnx/element.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ir/fold.h"

namespace roost::onnx {
namespace {

using Fit = Fraction::Fit;

bool is_within(const Size& size, int64_t limit, const StaysWithin& stays_within) {
  return stays_within(size, limit) && stays_within(-size, limit);
}

Size truncated_quotient(const Size& a, const Size& b) {
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Element> compare(bool surely, bool surely_not) {
  return surely || surely_not ? std::optional<Element>(Scalar(surely)) : std::nullopt;
}

/// Sizes are true integers, so nothing that might wrap is followed.
std::optional<Element> map_sizes(const op::Map& map, const Size& a, const Size& b,
                                 const StaysWithin& stays_within) {
  const auto is_modest = [](const Size& size) {
    return !size.is_constant() || (size.constant() > INT32_MIN && size.constant() < INT32_MAX);
  };
  const auto fitting = [&](const Size& size) -> std::optional<Element> {
    const bool fits = map.result == DType::Int64 ||
                      (map.result == DType::Int32 && is_within(size, INT32_MAX, stays_within));
    return fits ? std::optional(element_of(size)) : std::nullopt;
  };
  const bool less =
      provably_le(a, b) && (a.upper_bound() < b.lower_bound() || (is_modest(a) && provably_le(a + 1, b)));
  const bool greater =
      provably_le(b, a) && (b.upper_bound() < a.lower_bound() || (is_modest(b) && provably_le(b + 1, a)));
  switch (map.op) {
    case MapOp::Eq: return compare(a == b, less || greater);
    case MapOp::Ne: return compare(less || greater, a == b);
    case MapOp::Lt: return compare(less, provably_le(b, a));
    case MapOp::Le: return compare(provably_le(a, b), greater);
    case MapOp::Min: return fitting(min(a, b));
    case MapOp::Max: return fitting(max(a, b));
    case MapOp::Cast: return map.result == DType::Bool ? compare(provably_le(1, a), false) : fitting(a);
    default: break;
  }
  if (!is_modest(a) || !is_modest(b)) return std::nullopt;
  const bool can_divide = provably_le(0, b);
  switch (map.op) {
    case MapOp::Neg: return fitting(-a);
    case MapOp::Abs: return fitting(max(a, -a));
    case MapOp::Add: return fitting(a + b);
    case MapOp::Sub: return fitting(a - b);
    case MapOp::Mul: return fitting(a * b);
    case MapOp::Div: return can_divide ? fitting(truncated_quotient(a, b)) : std::nullopt;
    case MapOp::Rem: return can_divide ? fitting(mod(max(a, 0), b) - mod(max(-a, 0), b)) : std::nullopt;
    default: return std::nullopt;
  }
}

bool is_power_of_two(int64_t number) { return std::has_single_bit(static_cast<uint64_t>(number)); }

/// The simplest fraction that rounds to a constant, as 7/10 does to the float nearest 0.7.
std::optional<Fraction> as_fraction(const Element& element, DType dtype) {
  if (const auto* fraction = std::get_if<Fraction>(&element)) return *fraction;
  const auto* scalar = std::get_if<Scalar>(&element);
  if (scalar == nullptr) return std::nullopt;
  const auto rounded = [&](double x) { return dtype == DType::Float32 ? static_cast<float>(x) : x; };
  const double value = rounded(scalar_as<double>(*scalar));
  constexpr int64_t largest_denominator = 4096;
  for (int64_t denominator = 1; std::abs(value) < 0x1p18 && denominator <= largest_denominator;
       ++denominator) {
    const auto times = static_cast<double>(denominator);
    const double numerator = std::round(value * times);
    if (rounded(numerator / times) != value) continue;
    // A product loses an error below the least half step between floats when it is rounded.
    const double error = std::fma(value, times, -numerator);
    const bool is_lost =
        std::abs(error) < std::abs(numerator) * (dtype == DType::Float32 ? 0x1.fp-26 : 0x1.fp-55);
    const Fit fit = error == 0 ? Fit::Exact : (is_lost ? Fit::Rounded : (error > 0 ? Fit::High : Fit::Low));
    return Fraction{static_cast<int64_t>(numerator), denominator, fit};
  }
  return std::nullopt;
}

/// The fraction as an element, if it is small enough for a float of `dtype` to fit it as it says.
std::optional<Element> held_in(DType dtype, const Fraction& x, const StaysWithin& stays_within) {
  if (dtype != DType::Float32 && dtype != DType::Float64) return std::nullopt;
  const auto is_modest = [](int64_t number) { return std::abs(number) < INT32_MAX; };
  if (!is_modest(x.denominator) || !is_modest(x.numerator.constant_term()) ||
      !std::ranges::all_of(x.numerator.monomials(), is_modest, &Monomial::coefficient))
    return std::nullopt;
  if (x.fit != Fit::Exact && x.fit != Fit::Rounded && !provably_le(0, x.numerator)) return std::nullopt;
  // Two roundings together stay short of the next whole number if two bits are to spare.
  const int digits = (dtype == DType::Float32 ? 24 : 53) - (x.fit == Fit::Exact ? 0 : 2);
  if (!is_within(x.numerator, int64_t{1} << digits, stays_within)) return std::nullopt;
  // `scaled` counts on this: an inexact fraction is never constant.
  if (x.fit != Fit::Exact && x.numerator.is_constant()) return std::nullopt;
  return x;
}

/// Empty if the float's rounding would decide it.
std::optional<Size> made_whole(MapOp op, const Fraction& x) {
  if (x.fit == (op == MapOp::Ceil ? Fit::High : Fit::Low)) return std::nullopt;
  if (op == MapOp::Ceil) return ceil_div(x.numerator, x.denominator);
  if (op == MapOp::Floor || x.denominator == 1) return floor_div(x.numerator, x.denominator);
  return truncated_quotient(x.numerator, x.denominator);
}

/// Of an exact `a`, and a `b` that is exact or a positive constant.
std::optional<Fraction> scaled(MapOp op, const Fraction& a, const Fraction& b) {
  const bool is_positive_constant = b.numerator.is_constant() && b.numerator.constant() > 0;
  if (a.fit != Fit::Exact || ((b.fit != Fit::Exact || op == MapOp::Div) && !is_positive_constant))
    return std::nullopt;
  if (op == MapOp::Mul) return Fraction{a.numerator * b.numerator, a.denominator * b.denominator, b.fit};
  const int64_t divisor = b.numerator.constant();
  Fit fit = b.fit == Fit::Exact && is_power_of_two(divisor) ? Fit::Exact : Fit::Rounded;
  if (b.fit == Fit::High || b.fit == Fit::Low) fit = b.fit == Fit::High ? Fit::Low : Fit::High;
  return Fraction{a.numerator * b.denominator, a.denominator * divisor, fit};
}

std::optional<Element> map_fractions(const op::Map& map, const Fraction& a, const Fraction& b,
                                     const StaysWithin& stays_within) {
  const auto held = [&](const std::optional<Fraction>& x) {
    return x ? held_in(map.result, *x, stays_within) : std::nullopt;
  };
  if (map.op == MapOp::Cast && is_float(map.result)) return held(a);
  if (map.op == MapOp::Floor || map.op == MapOp::Ceil || map.op == MapOp::Trunc ||
      (map.op == MapOp::Cast && is_integer(map.result))) {
    const std::optional<Size> whole = made_whole(map.op, a);
    if (!whole) return std::nullopt;
    return map.op == MapOp::Cast ? map_sizes(map, *whole, *whole, stays_within) : Fraction{*whole};
  }
  if (map.op == MapOp::Mul) return held(a.fit == Fit::Exact ? scaled(map.op, a, b) : scaled(map.op, b, a));
  if (map.op == MapOp::Div) return held(scaled(map.op, a, b));
  if (a.fit != Fit::Exact || b.fit != Fit::Exact) return std::nullopt;

  // Exact ones have powers of two as their denominators.
  const int64_t denominator = std::max(a.denominator, b.denominator);
  const Size left = a.numerator * (denominator / a.denominator);
  const Size right = b.numerator * (denominator / b.denominator);
  if (map.result == DType::Bool) return map_sizes(map, left, right, stays_within);
  if (map.op == MapOp::Rem) return std::nullopt;
  const std::optional<Element> numerator = map_sizes({map.op, DType::Int64}, left, right, stays_within);
  return numerator ? held(Fraction{as_size(*numerator).value(), denominator}) : std::nullopt;
}

}  // namespace

Element element_of(const Size& size) { return size.is_constant() ? Element(Scalar(size.constant())) : size; }

std::optional<Size> as_size(const Element& element) {
  if (const auto* size = std::get_if<Size>(&element)) return *size;
  const auto* scalar = std::get_if<Scalar>(&element);
  if (scalar == nullptr || std::holds_alternative<double>(*scalar)) return std::nullopt;
  return scalar_as<int64_t>(*scalar);
}

std::optional<Element> map_elements(const op::Map& map, DType dtype, const Element& a, const Element& b,
                                    const StaysWithin& stays_within) {
  const Scalar* first = std::get_if<Scalar>(&a);
  const Scalar* second = std::get_if<Scalar>(&b);
  if (first != nullptr && second != nullptr) {
    const std::optional<Scalar> folded = fold(map, dtype, std::array{*first, *second});
    return folded ? std::optional<Element>(*folded) : std::nullopt;
  }
  if (dtype == DType::Bool && (map.op == MapOp::And || map.op == MapOp::Or) &&
      (first != nullptr || second != nullptr)) {
    const Scalar& known = first != nullptr ? *first : *second;
    return scalar_as<bool>(known) == (map.op == MapOp::Or) ? std::optional<Element>(known) : std::nullopt;
  }
  if (std::holds_alternative<Fraction>(a) || std::holds_alternative<Fraction>(b)) {
    const std::optional<Fraction> left = as_fraction(a, dtype);
    const std::optional<Fraction> right = as_fraction(b, dtype);
    return left && right ? map_fractions(map, *left, *right, stays_within) : std::nullopt;
  }
  const std::optional<Size> left = as_size(a);
  const std::optional<Size> right = as_size(b);
  if (!left || !right) return std::nullopt;
  return is_float(map.result) ? held_in(map.result, {*left}, stays_within)
                              : map_sizes(map, *left, *right, stays_within);
}

}  // namespace roost::onnx
