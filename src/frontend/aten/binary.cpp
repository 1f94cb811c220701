#include <algorithm>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/ordering.h"

namespace roost::aten {
namespace {

/// The promoted type. A Python float beside integers has the default float type, which the result shows.
DType common_type(Call& call, std::initializer_list<std::string_view> names = {"self", "other"}) {
  const DType promoted = call.promoted(names);
  const bool has_float_tensor = std::ranges::any_of(names, [&](std::string_view name) {
    const Value* tensor = call.has(name) ? call.item(name).as<Value>() : nullptr;
    return tensor && is_float((*tensor)->dtype());
  });
  return !has_float_tensor && is_float(call.result_dtype()) ? call.result_dtype() : promoted;
}

std::pair<Term, Term> operands(Call& call) {
  const DType dtype = common_type(call);
  return {call.operand("self", dtype), call.operand("other", dtype)};
}

template <MapOp op, MapOp on_bools = op>
Value binary(Call& call) {
  const auto [a, b] = operands(call);
  return a.map(a->dtype() == DType::Bool ? on_bools : op, b);
}

template <Term (*formula)(const Term&, const Term&)>
Value binary_formula(Call& call) {
  const auto [a, b] = operands(call);
  return is_float(a->dtype()) ? formula(a.widened(), b.widened()).to(a->dtype()) : formula(a, b);
}

Value add(Call& call) {
  const auto [a, b] = operands(call);
  return a.map(a->dtype() == DType::Bool ? MapOp::Or : MapOp::Add, call.scaled(b, "alpha"));
}

Value subtract(Call& call) {
  const auto [a, b] = operands(call);
  return a - call.scaled(b, "alpha");
}

Value subtract_from(Call& call) {
  const auto [a, b] = operands(call);
  return b - call.scaled(a, "alpha");
}

Value divide(Call& call) {
  const std::string mode = call.text("rounding_mode");
  if (mode == "floor") return binary_formula<frontend::floor_divide>(call);
  const Term quotient(call.builder, binary<MapOp::Div>(call));
  return mode == "trunc" && is_float(quotient->dtype()) ? quotient.map(MapOp::Trunc) : quotient;
}

Value power(Call& call) {
  const DType dtype = common_type(call, {"self", "exponent"});
  const Term base = call.operand("self", dtype);
  const Term exponent = call.operand("exponent", dtype);
  if (dtype == DType::Bool) return base | ~exponent;
  if (const std::optional<Scalar> fixed = call.item("exponent").scalar()) {
    // PyTorch takes these as roots, which differ from powers at -0 and -inf.
    if (*fixed == Scalar(0.5)) return base.map(MapOp::Sqrt);
    if (*fixed == Scalar(-0.5)) return base.map(MapOp::Rsqrt);
  }
  return base.map(MapOp::Pow, exponent);
}

template <MapOp op, MapOp on_bools>
Value extreme_ignoring_nan(Call& call) {
  const auto [a, b] = operands(call);
  if (!is_float(a->dtype())) return binary<op, on_bools>(call);
  return where(a.map(MapOp::IsNan), b, where(b.map(MapOp::IsNan), a, a.map(op, b)));
}

Term log_add_exp(const Term& a, const Term& b) {
  // Equal infinities have no difference.
  const Term gap = where(a == b, a.like(0), (a - b).map(MapOp::Abs));
  return a.map(MapOp::Max, b) + (-gap).map(MapOp::Exp).map(MapOp::Log1p);
}

template <MapOp op>
Value logical(Call& call) {
  return call.operand("self", DType::Bool).map(op, call.operand("other", DType::Bool));
}

template <MapOp op, bool swapped = false>
Value compare(Call& call) {
  const DType promoted = call.promoted({"self", "other"});
  const DType dtype = promoted == DType::Bool && op != MapOp::Eq && op != MapOp::Ne ? DType::UInt8 : promoted;
  const Term a = call.stored("self", dtype);
  const Term b = call.stored("other", dtype);
  return swapped ? b.map(op, a) : a.map(op, b);
}

Item choose(Call& call) {
  const Term condition = call.operand("condition", DType::Bool);
  if (!call.has("self")) {
    const Shape shape = condition->rank() == 0 ? Shape{1} : condition->shape();
    return list_of(frontend::unravel(call.builder, frontend::true_positions(call.builder, condition), shape));
  }
  return {Value(
      where(condition, call.stored("self", call.result_dtype()), call.stored("other", call.result_dtype())))};
}

Value masked_fill(Call& call) {
  const DType dtype = call.self()->dtype();
  return where(call.operand("mask", DType::Bool), call.stored("value", dtype), call.operand("self", dtype));
}

Value clamp(Call& call) {
  const DType dtype = common_type(call, {"self", "min", "max"});
  Term x = call.operand("self", dtype);
  if (call.has("min")) x = x.map(MapOp::Max, call.stored("min", dtype));
  if (call.has("max")) x = x.map(MapOp::Min, call.stored("max", dtype));
  return x;
}

Value lerp(Call& call) {
  const DType wide = arithmetic_type(call.result_dtype());
  const Term start = call.operand("self", wide);
  const Term end = call.operand("end", wide);
  const Term weight = call.operand("weight", wide);
  // Each half is exact at its own end.
  return where(weight.map(MapOp::Abs) < 0.5, start + weight * (end - start),
               end + (weight - 1) * (end - start))
      .to(call.result_dtype());
}

template <MapOp op>
Value add_combination(Call& call) {
  const DType dtype = call.promoted({"self", "tensor1", "tensor2"});
  const DType wide = arithmetic_type(dtype);
  const Term scaled = call.scaled(call.operand("tensor1", wide), "value");
  return (call.operand("self", wide) + scaled.map(op, call.operand("tensor2", wide))).to(dtype);
}

constexpr Lowering table[] = {
    {"aten.__and__", binary<MapOp::And>},
    {"aten.__lshift__", binary<MapOp::ShiftLeft>},
    {"aten.__or__", binary<MapOp::Or>},
    {"aten.__rshift__", binary<MapOp::ShiftRight>},
    {"aten.__xor__", binary<MapOp::Xor>},
    {"aten.add", add},
    {"aten.addcdiv", add_combination<MapOp::Div>},
    {"aten.addcmul", add_combination<MapOp::Mul>},
    {"aten.atan2", binary<MapOp::Atan2>},
    {"aten.bitwise_and", binary<MapOp::And>},
    {"aten.bitwise_left_shift", binary<MapOp::ShiftLeft>},
    {"aten.bitwise_or", binary<MapOp::Or>},
    {"aten.bitwise_right_shift", binary<MapOp::ShiftRight>},
    {"aten.bitwise_xor", binary<MapOp::Xor>},
    {"aten.clamp", clamp},
    {"aten.clamp_max", clamp},
    {"aten.clamp_min", clamp},
    {"aten.clip", clamp},
    {"aten.div", divide},
    {"aten.eq", compare<MapOp::Eq>},
    {"aten.floor_divide", binary_formula<frontend::floor_divide>},
    {"aten.fmax", extreme_ignoring_nan<MapOp::Max, MapOp::Or>},
    {"aten.fmin", extreme_ignoring_nan<MapOp::Min, MapOp::And>},
    {"aten.fmod", binary<MapOp::Rem>},
    {"aten.ge", compare<MapOp::Le, true>},
    {"aten.gt", compare<MapOp::Lt, true>},
    {"aten.le", compare<MapOp::Le>},
    {"aten.lerp", lerp},
    {"aten.logaddexp", binary_formula<log_add_exp>},
    {"aten.logical_and", logical<MapOp::And>},
    {"aten.logical_or", logical<MapOp::Or>},
    {"aten.logical_xor", logical<MapOp::Xor>},
    {"aten.lt", compare<MapOp::Lt>},
    {"aten.masked_fill", masked_fill},
    {"aten.maximum", binary<MapOp::Max, MapOp::Or>},
    {"aten.minimum", binary<MapOp::Min, MapOp::And>},
    {"aten.mul", binary<MapOp::Mul, MapOp::And>},
    {"aten.ne", compare<MapOp::Ne>},
    {"aten.pow", power},
    {"aten.remainder", binary_formula<frontend::floor_remainder>},
    {"aten.rsub", subtract_from},
    {"aten.sub", subtract},
    {"aten.true_divide", divide},
    {"aten.where", choose},
};

}  // namespace

std::span<const Lowering> binary_lowerings() { return table; }

}  // namespace roost::aten
