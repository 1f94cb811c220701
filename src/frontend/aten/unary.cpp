#include <cmath>
#include <limits>
#include <numbers>

#include "frontend/aten/table.h"
#include "frontend/functions.h"

namespace roost::aten {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Term self(Call& call) { return {call.builder, call.self()}; }

/// Integers and bools become the default float type.
Term float_self(Call& call) { return call.operand("self", call.result_dtype()); }

template <MapOp op>
Value float_map(Call& call) {
  return float_self(call).map(op);
}

template <Term (*formula)(const Term&)>
Value float_formula(Call& call) {
  return formula(float_self(call).widened()).to(call.result_dtype());
}

template <MapOp op>
Value plain_map(Call& call) {
  return self(call).map(op);
}

template <MapOp op>
Value to_whole(Call& call) {
  return is_float(call.self()->dtype()) ? self(call).map(op) : self(call);
}

Term log2(const Term& x) { return x.map(MapOp::Log) / std::numbers::ln2; }
Term log10(const Term& x) { return x.map(MapOp::Log) / std::numbers::ln10; }
Term exp2(const Term& x) { return x.like(2).map(MapOp::Pow, x); }
Term fraction(const Term& x) { return x - x.map(MapOp::Trunc); }
Term to_radians(const Term& x) { return x * (std::numbers::pi / 180); }
Term to_degrees(const Term& x) { return x * (180 / std::numbers::pi); }

Value round(Call& call) {
  const int64_t decimals = call.integer("decimals", 0);
  if (decimals == 0) return to_whole<MapOp::Round>(call);
  const double unit = std::pow(10.0, std::abs(decimals));
  const Term x = self(call).widened();
  const Term rounded =
      decimals > 0 ? (x * unit).map(MapOp::Round) / unit : (x / unit).map(MapOp::Round) * unit;
  return rounded.to(call.result_dtype());
}

Value signum(Call& call) { return call.self()->dtype() == DType::Bool ? self(call) : sign(self(call)); }

Value square(Call& call) {
  const Term x = call.operand("self", call.result_dtype());
  return x * x;
}

Value logical_not(Call& call) { return ~self(call).to(DType::Bool); }

/// A test of a float's class, which integers take as ordinary finite numbers.
template <Term (*test)(const Term&)>
Value classify(Call& call) {
  return test(is_float(call.self()->dtype()) ? self(call) : self(call).to(DType::Float32));
}

Term is_nan(const Term& x) { return x.map(MapOp::IsNan); }
Term is_finite(const Term& x) { return x.map(MapOp::Abs) < infinity; }
Term is_plus_infinity(const Term& x) { return x == infinity; }
Term is_minus_infinity(const Term& x) { return x == -infinity; }

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x1.ffcp15;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Value nan_to_num(Call& call) {
  const Term x = self(call);
  const double largest = largest_finite(x->dtype());
  const Item for_nan{call.real("nan", 0)};
  const Item above{call.real("posinf", largest)};
  const Item below{call.real("neginf", -largest)};
  if (!is_float(x->dtype())) return x;
  return where(is_nan(x), call.stored(for_nan, x->dtype()),
               where(is_plus_infinity(x), call.stored(above, x->dtype()),
                     where(is_minus_infinity(x), call.stored(below, x->dtype()), x)));
}

constexpr Lowering table[] = {
    {"aten.abs", plain_map<MapOp::Abs>},
    {"aten.acos", float_map<MapOp::Acos>},
    {"aten.acosh", float_formula<frontend::acosh>},
    {"aten.asin", float_map<MapOp::Asin>},
    {"aten.asinh", float_formula<frontend::asinh>},
    {"aten.atan", float_map<MapOp::Atan>},
    {"aten.atanh", float_formula<frontend::atanh>},
    {"aten.bitwise_not", plain_map<MapOp::Not>},
    {"aten.ceil", to_whole<MapOp::Ceil>},
    {"aten.cos", float_map<MapOp::Cos>},
    {"aten.cosh", float_map<MapOp::Cosh>},
    {"aten.deg2rad", float_formula<to_radians>},
    {"aten.erf", float_map<MapOp::Erf>},
    {"aten.exp", float_map<MapOp::Exp>},
    {"aten.exp2", float_formula<exp2>},
    {"aten.expm1", float_map<MapOp::Expm1>},
    {"aten.floor", to_whole<MapOp::Floor>},
    {"aten.frac", float_formula<fraction>},
    {"aten.isfinite", classify<is_finite>},
    {"aten.isinf", classify<frontend::is_infinite>},
    {"aten.isnan", classify<is_nan>},
    {"aten.isneginf", classify<is_minus_infinity>},
    {"aten.isposinf", classify<is_plus_infinity>},
    {"aten.log", float_map<MapOp::Log>},
    {"aten.log10", float_formula<log10>},
    {"aten.log1p", float_map<MapOp::Log1p>},
    {"aten.log2", float_formula<log2>},
    {"aten.logical_not", logical_not},
    {"aten.nan_to_num", nan_to_num},
    {"aten.neg", plain_map<MapOp::Neg>},
    {"aten.rad2deg", float_formula<to_degrees>},
    {"aten.reciprocal", float_formula<frontend::reciprocal>},
    {"aten.round", round},
    {"aten.rsqrt", float_map<MapOp::Rsqrt>},
    {"aten.sgn", signum},
    {"aten.sigmoid", float_map<MapOp::Sigmoid>},
    {"aten.sign", signum},
    {"aten.sin", float_map<MapOp::Sin>},
    {"aten.sinh", float_map<MapOp::Sinh>},
    {"aten.sqrt", float_map<MapOp::Sqrt>},
    {"aten.square", square},
    {"aten.tan", float_map<MapOp::Tan>},
    {"aten.tanh", float_map<MapOp::Tanh>},
    {"aten.trunc", to_whole<MapOp::Trunc>},
};

}  // namespace

std::span<const Lowering> unary_lowerings() { return table; }

}  // namespace roost::aten
