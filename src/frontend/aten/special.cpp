#include "frontend/special.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "frontend/aten/subscripts.h"
#include "frontend/aten/table.h"
#include "frontend/functions.h"
#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

template <Term (*function)(const Term&)>
Value special(Call& call) {
  return function(call.operand(call.has("x") ? "x" : "self", call.result_dtype()));
}

template <int order, bool scaled>
Term bessel(const Term& x) {
  return bessel_i(x, order, scaled);
}

template <int order, bool scaled>
Term second_bessel(const Term& x) {
  return bessel_k(x, order, scaled);
}

Term spherical_bessel(const Term& x) {
  const Term wide = x.widened();
  return where(wide == 0.0, wide.like(1), where(is_infinite(wide), wide.like(0), wide.map(MapOp::Sin) / wide))
      .to(x->dtype());
}

Term angle(const Term& x) {
  return where(x < 0.0, x.like(std::numbers::pi), where(x.map(MapOp::IsNan), x, x.like(0)));
}

Value hurwitz_zeta(Call& call) {
  return zeta(call.operand("self", call.result_dtype()), call.operand("other", call.result_dtype()));
}

Value polygamma(Call& call) {
  const Term x = call.operand("self", call.result_dtype()).to(DType::Float64);
  const double order = call.real("n");
  if (order == 0) return digamma(x).to(call.result_dtype());
  return (zeta(x.like(order + 1), x) * -std::pow(-1, order) * std::tgamma(order + 1)).to(call.result_dtype());
}

Value load_exponent(Call& call) {
  const Term x = call.operand("self", DType::Float64);
  return (x * x.like(2).map(MapOp::Pow, call.operand("other", DType::Float64))).to(call.result_dtype());
}

Item split_exponent(Call& call) {
  const Term x = call.operand("self", DType::Float64);
  // Scaling brings a subnormal number into the normal range.
  const Term is_tiny = x.map(MapOp::Abs) < 0x1p-1000;
  const Term bits = x.with(call.builder.bitcast(where(is_tiny, x * 0x1p64, x), DType::Int64));
  const Term field = bits.map(MapOp::ShiftRight, 52) & bits.like(0x7ff);
  const Term exponent = field - where(is_tiny, bits.like(1022 + 64), bits.like(1022));
  const Term mantissa =
      x.with(call.builder.bitcast(bits - (field - 1022.0).map(MapOp::ShiftLeft, 52), DType::Float64));
  const Term is_special = (field == 0.0) | (field == 2047.0);
  return list_of({where(is_special, x, mantissa).to(call.result_dtype()),
                  where(is_special, bits.like(0), exponent).to(DType::Int32)});
}

Term normal_probability(const Term& x) {
  return (erfc(x.to(DType::Float64) / -std::numbers::sqrt2) * 0.5).to(x->dtype());
}

Term bits_of(const Term& x) {
  const int64_t bytes = element_bytes(x->dtype());
  return x.with(
      x.builder().bitcast(x, bytes == 2 ? DType::Int16 : (bytes == 4 ? DType::Int32 : DType::Int64)));
}

/// True for -0 too, which only the bits tell from 0.
Term has_sign(const Term& x) { return (is_float(x->dtype()) ? bits_of(x) : x.to(DType::Int64)) < 0.0; }

Value next_after(Call& call) {
  const Term goal = call.operand("other", call.result_dtype());
  const Term given = call.operand("self", goal->dtype());
  const Term x = where(given == 0.0, where(goal < 0.0, goal.like(-0.0), goal.like(0)), given);
  const Term bits = bits_of(x);
  const Term moved =
      x.with(call.builder.bitcast(where((x < goal) != has_sign(x), bits + 1.0, bits - 1.0), x->dtype()));
  return where(x == goal, goal, where((x < goal) | (goal < x), moved, x + goal));
}

Value sign_bit(Call& call) { return has_sign(Term(call.builder, call.self())); }

Value copy_sign(Call& call) {
  const Term size = call.operand("self", call.result_dtype()).map(MapOp::Abs);
  return where(has_sign(call.stored("other", size->dtype())), -size, size);
}

Value hypot(Call& call) {
  const Term a = call.operand("self", call.result_dtype()).widened().map(MapOp::Abs);
  const Term b = call.operand("other", call.result_dtype()).widened().map(MapOp::Abs);
  const double infinity = std::numeric_limits<double>::infinity();
  const Term larger = a.map(MapOp::Max, b);
  const Term ratio = where(larger == 0.0, larger, a.map(MapOp::Min, b) / larger);
  return where((a == infinity) | (b == infinity), a.like(infinity),
               larger * (ratio * ratio + 1.0).map(MapOp::Sqrt))
      .to(call.result_dtype());
}

Value log_cumsum_exp(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = at_least_vector(builder, call.self());
  const Value sums = running_log_sum_exp(builder, x, call.axis("dim", x->rank()));
  return builder.reshape(builder.cast(sums, call.result_dtype()), call.self()->shape());
}

constexpr Lowering table[] = {
    {"aten.angle", special<angle>},
    {"aten.copysign", copy_sign},
    {"aten.digamma", special<digamma>},
    {"aten.erfc", special<frontend::erfc>},
    {"aten.erfinv", special<inverse_erf>},
    {"aten.frexp", split_exponent},
    {"aten.hypot", hypot},
    {"aten.i0", special<bessel<0, false>>},
    {"aten.ldexp", load_exponent},
    {"aten.lgamma", special<log_gamma>},
    {"aten.logcumsumexp", log_cumsum_exp},
    {"aten.nextafter", next_after},
    {"aten.polygamma", polygamma},
    {"aten.signbit", sign_bit},
    {"aten.special_erfcx", special<scaled_erfc>},
    {"aten.special_i0e", special<bessel<0, true>>},
    {"aten.special_i1", special<bessel<1, false>>},
    {"aten.special_i1e", special<bessel<1, true>>},
    {"aten.special_log_ndtr", special<log_normal_probability>},
    {"aten.special_modified_bessel_i0", special<bessel<0, false>>},
    {"aten.special_modified_bessel_i1", special<bessel<1, false>>},
    {"aten.special_modified_bessel_k0", special<second_bessel<0, false>>},
    {"aten.special_modified_bessel_k1", special<second_bessel<1, false>>},
    {"aten.special_ndtr", special<normal_probability>},
    {"aten.special_ndtri", special<normal_quantile>},
    {"aten.special_scaled_modified_bessel_k0", special<second_bessel<0, true>>},
    {"aten.special_scaled_modified_bessel_k1", special<second_bessel<1, true>>},
    {"aten.special_spherical_bessel_j0", special<spherical_bessel>},
    {"aten.special_zeta", hurwitz_zeta},
};

}  // namespace

std::span<const Lowering> special_lowerings() { return table; }

}  // namespace roost::aten
