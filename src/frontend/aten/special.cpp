#include "frontend/special.h"
#include "frontend/statistics.h"

#include <limits>
#include <numbers>

#include "frontend/aten/subscripts.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"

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

Term normal_probability(const Term& x) {
  return (erfc(x.to(DType::Float64) / -std::numbers::sqrt2) * 0.5).to(x->dtype());
}

/// True for -0 too, which only the bits tell from 0.
Term has_sign(const Term& x) {
  if (!is_float(x->dtype())) return x.to(DType::Int64) < 0.0;
  const int64_t bytes = element_bytes(x->dtype());
  return x.with(x.builder().bitcast(
             x, bytes == 2 ? DType::Int16 : (bytes == 4 ? DType::Int32 : DType::Int64))) < 0.0;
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
    {"aten.copysign", copy_sign},
    {"aten.digamma", special<digamma>},
    {"aten.erfc", special<frontend::erfc>},
    {"aten.erfinv", special<inverse_erf>},
    {"aten.hypot", hypot},
    {"aten.i0", special<bessel<0, false>>},
    {"aten.lgamma", special<log_gamma>},
    {"aten.logcumsumexp", log_cumsum_exp},
    {"aten.signbit", sign_bit},
    {"aten.special_erfcx", special<scaled_erfc>},
    {"aten.special_i0e", special<bessel<0, true>>},
    {"aten.special_i1", special<bessel<1, false>>},
    {"aten.special_i1e", special<bessel<1, true>>},
    {"aten.special_log_ndtr", special<log_normal_probability>},
    {"aten.special_modified_bessel_i0", special<bessel<0, false>>},
    {"aten.special_modified_bessel_i1", special<bessel<1, false>>},
    {"aten.special_ndtr", special<normal_probability>},
    {"aten.special_ndtri", special<normal_quantile>},
};

}  // namespace

std::span<const Lowering> special_lowerings() { return table; }

}  // namespace roost::aten
