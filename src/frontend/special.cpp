#include "frontend/special.h"

#include <cmath>
#include <initializer_list>
#include <limits>
#include <numbers>

#include "frontend/functions.h"
#include "frontend/indexing.h"

namespace roost::frontend {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double infinity = std::numeric_limits<double>::infinity();
/// How far the gamma functions' recurrence carries an argument, for Stirling's series to take over.
constexpr int gamma_shift = 8;

Term exp(const Term& x) { return x.map(MapOp::Exp); }
Term log(const Term& x) { return x.map(MapOp::Log); }
Term abs(const Term& x) { return x.map(MapOp::Abs); }

/// The highest power's coefficient comes first.
Term polynomial(const Term& x, std::initializer_list<double> coefficients) {
  Term sum = x.like(*coefficients.begin());
  for (const double coefficient : std::span(coefficients).subspan(1)) sum = sum * x + coefficient;
  return sum;
}

/// exp(x^2) * erfc(x) for x >= 3, by Laplace's continued fraction.
Term tail_ratio(const Term& x) {
  Term fraction = x;
  for (int k = 20; k > 0; --k) fraction = x + x.like(k / 2.0) / fraction;
  return x.like(inv_sqrtpi) / fraction;
}

/// The x >= 0 that a standard normal number exceeds with probability `tail`, which is at most a half.
Term upper_quantile(const Term& tail) {
  // Formula 26.2.23 of Abramowitz and Stegun, then a step of Halley's method.
  const Term t = (log(tail) * -2.0).map(MapOp::Sqrt);
  const Term x =
      t - polynomial(t, {0.010328, 0.802853, 2.515517}) / polynomial(t, {0.001308, 0.189269, 1.432788, 1});
  const Term step = (scaled_erfc(x / sqrt2) * 0.5 - exp(x * x * 0.5 + log(tail))) * std::sqrt(2 * pi);
  return where(tail == 0.0, x.like(infinity), x + step / (x.like(1) - x * step * 0.5));
}

/// For q > 0, by the Euler-Maclaurin formula.
Term zeta_of_positive(const Term& s, const Term& q) {
  constexpr int summed = 12;
  GraphBuilder& builder = s.builder();
  const auto column = [&](const Term& x) { return x.with(unsqueeze(builder, x, -1)); };
  const Term terms =
      (column(q) + s.with(progression(builder, summed)).to(DType::Float64)).map(MapOp::Pow, -column(s));
  const Term head =
      s.with(drop_axes(builder, builder.reduce(ReduceOp::Sum, terms, {-1}), {terms->rank() - 1}));
  const Term z = q + double{summed};
  // The Bernoulli numbers B(2k) / (2k)!, from k = 5 down.
  Term series = s.like(0);
  double k = 5;
  for (const double coefficient : {1.0 / 47900160, -1.0 / 1209600, 1.0 / 30240, -1.0 / 720, 1.0 / 12}) {
    series = series * (s + (2 * k - 1)) * (s + 2 * k) / (z * z) + coefficient;
    --k;
  }
  return head + z.map(MapOp::Pow, s.like(1) - s) * (reciprocal(s - 1.0) + (series * s / z + 0.5) / z);
}

}  // namespace

Term erfc(const Term& x) {
  const Term wide = x.to(DType::Float64);
  return where(wide > 3.0, tail_ratio(wide) * exp(-wide * wide), wide.like(1) - wide.map(MapOp::Erf))
      .to(x->dtype());
}

Term scaled_erfc(const Term& x) {
  const Term wide = x.to(DType::Float64);
  return where(wide > 3.0, tail_ratio(wide), (wide.like(1) - wide.map(MapOp::Erf)) * exp(wide * wide))
      .to(x->dtype());
}

Term inverse_erf(const Term& x) {
  const Term wide = x.to(DType::Float64);
  const Term near_zero =
      wide * polynomial(wide * wide * pi, {127.0 / 40320, 7.0 / 480, 1.0 / 12, 1}) * (0.5 / inv_sqrtpi);
  const Term elsewhere = upper_quantile((wide.like(1) - abs(wide)) * 0.5) / sqrt2;
  return where(abs(wide) < 0.05, near_zero, where(wide < 0.0, -elsewhere, elsewhere)).to(x->dtype());
}

Term normal_quantile(const Term& probability) {
  const Term wide = probability.to(DType::Float64);
  const Term distance = upper_quantile(wide.map(MapOp::Min, wide.like(1) - wide));
  return where(wide == 0.5, wide.like(0), where(wide < 0.5, -distance, distance)).to(probability->dtype());
}

Term log_normal_probability(const Term& x) {
  const Term t = abs(x.to(DType::Float64)) / sqrt2;
  const Term log_tail = log(scaled_erfc(t) * 0.5) - t * t;
  return where(x < 0.0, log_tail, (-exp(log_tail)).map(MapOp::Log1p)).to(x->dtype());
}

Term log_gamma(const Term& x) {
  const Term wide = x.to(DType::Float64);
  const Term start = where(wide < 0.5, wide.like(1) - wide, wide);
  const Term z = start + double{gamma_shift};
  Term skipped = start / z;
  for (int k = 1; k < gamma_shift; ++k) skipped = skipped * ((start + static_cast<double>(k)) / z);
  const Term series =
      polynomial(reciprocal(z * z), {1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12}) / z;
  const Term direct = (start - 0.5) * log(z) - z + series - log(skipped) + 0.5 * std::log(2 * pi);
  const Term sine = abs(((wide - wide.map(MapOp::Round)) * pi).map(MapOp::Sin));
  const Term result = where(wide < 0.5, wide.like(std::log(pi)) - log(sine) - direct, direct);
  const Term is_root = (wide == 1.0) | (wide == 2.0);
  return where(abs(wide) == infinity, abs(wide), where(is_root, wide.like(0), result)).to(x->dtype());
}

Term digamma(const Term& x) {
  const Term wide = x.to(DType::Float64);
  const Term start = where(wide < 0.0, wide.like(1) - wide, wide);
  const Term z = start + double{gamma_shift};
  Term result = log(z) - z.like(0.5) / z -
                polynomial(reciprocal(z * z), {1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  result = result - reciprocal(start);
  for (int k = 1; k < gamma_shift; ++k) result = result - reciprocal(start + static_cast<double>(k));
  const Term fraction = wide - wide.map(MapOp::Round);
  const Term reflected = where(fraction == 0.0, wide.like(std::nan("")),
                               result - wide.like(pi) / (fraction * pi).map(MapOp::Tan));
  return where(wide < 0.0, reflected, result).to(x->dtype());
}

Term bessel_i(const Term& x, int order, bool scaled) {
  GraphBuilder& builder = x.builder();
  const Term wide = x.to(DType::Float64);
  const Term size = abs(wide);
  // Poisson's integral over a half turn, on which the midpoint rule converges geometrically.
  constexpr int points = 32;
  const Term cosine =
      ((x.with(progression(builder, points)).to(DType::Float64) + 0.5) * (pi / points)).map(MapOp::Cos);
  const Term column = x.with(unsqueeze(builder, size, -1));
  Term integrand = exp(column * (cosine - 1.0));
  if (order == 1) integrand = integrand * column * (cosine.like(1) - cosine * cosine);
  const Term near = x.with(builder.reshape(builder.mean(integrand, {-1}), x->shape()));

  Term series = wide.like(1);
  for (int k = 6; k > 0; --k)
    series = series * (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k)) / size + 1.0;
  Term result = where(size < 60.0, near, series * (size * (2 * pi)).map(MapOp::Rsqrt));
  if (!scaled) result = result * exp(size);
  return (order == 1 ? where(wide < 0.0, -result, result) : result).to(x->dtype());
}

Term bessel_k(const Term& x, int order, bool scaled) {
  GraphBuilder& builder = x.builder();
  const Term wide = x.to(DType::Float64);
  // The integral of exp(-x (cosh t - 1)) cosh(order t), by the midpoint rule, up to where that is exp(-40).
  constexpr int points = 256;
  const Term column = x.with(unsqueeze(builder, wide, -1));
  const Term end = asinh((column.like(20) / column).map(MapOp::Sqrt)) * 2.0;
  const Term t = (x.with(progression(builder, points)).to(DType::Float64) + 0.5) * end / double{points};
  const Term sine = (t * 0.5).map(MapOp::Sinh);
  Term integrand = exp(column * sine * sine * -2.0) * end;
  if (order == 1) integrand = integrand * t.map(MapOp::Cosh);
  const Term result = x.with(builder.reshape(builder.mean(integrand, {-1}), x->shape()));
  return where(wide == 0.0, wide.like(infinity),
               where(wide == infinity, wide.like(0), scaled ? result : result * exp(-wide)))
      .to(x->dtype());
}

Term zeta(const Term& s, const Term& q) {
  const Term power = s.to(DType::Float64);
  const Term start = q.to(DType::Float64);
  const Term fraction = start - start.map(MapOp::Floor);
  // The terms below zero are those of another sum, mirrored.
  const Term mirrored =
      (zeta_of_positive(power, start.like(1) - fraction) - zeta_of_positive(power, start.like(1) - start)) *
      start.like(-1).map(MapOp::Pow, power);
  const Term sum = zeta_of_positive(power, where(start <= 0.0, fraction, start)) +
                   where(start <= 0.0, mirrored, start.like(0));
  const Term is_pole = (power == 1.0) | ((start <= 0.0) & (fraction == 0.0));
  return where(power < 1.0, power.like(std::nan("")), where(is_pole, power.like(infinity), sum))
      .to(s->dtype());
}

}  // namespace roost::frontend
