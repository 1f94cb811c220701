#include <limits>

#include "core/fail.h"
#include "frontend/functions.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"
#include "frontend/onnx/unsigned.h"

namespace roost::onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <MapOp op>
Value unary(Call& call) {
  const Term x = call.tensor(0);
  return op == MapOp::Abs && x->dtype() == DType::UInt64 ? x : from_signed(as_signed(x).map(op), x->dtype());
}

template <Term (*formula)(const Term&)>
Value float_formula(Call& call) {
  const Term x = expect_floats(call.tensor(0), "the input");
  return formula(x.widened()).to(x->dtype());
}

Value erf(Call& call) {
  const Term x = call.tensor(0);
  // Until opset 13 it took integers too.
  return convert_to((is_float(x->dtype()) ? x : convert_to(x, DType::Float32)).map(MapOp::Erf), x->dtype());
}

Value signum(Call& call) {
  const Term x = call.tensor(0);
  if (x->dtype() == DType::UInt64) return convert_to(as_signed(x) != 0, x->dtype());
  return is_float(x->dtype()) ? where(x.map(MapOp::IsNan), x, sign(x)) : sign(x);
}

Term classified(Call& call) {
  const Term x = call.tensor(0);
  return is_small_float(x->dtype()) ? convert_to(x, DType::Float32) : expect_floats(x, "the input");
}

Value is_nan(Call& call) { return classified(call).map(MapOp::IsNan); }

Value is_inf(Call& call) {
  const Term x = classified(call);
  const bool positive = call.flag("detect_positive", true);
  const bool negative = call.flag("detect_negative", true);
  if (positive != negative) return x == (positive ? infinity : -infinity);
  return positive ? Value(is_infinite(x)) : call.builder.full(x->shape(), false, DType::Bool);
}

/// Before opset 7, an attribute said where the second operand's axes lie among the first's.
Term second_operand(Call& call) {
  const Term b = call.tensor(1);
  if (call.opset() >= 7) return b;
  call.ignore({"broadcast"});
  if (!call.has("axis")) return b;
  const int rank = call.tensor(0)->rank();
  Shape shape = b->shape();
  shape.resize(std::max(b->rank(), rank - call.axis("axis", rank)), 1);
  return b.with(call.builder.reshape(b, shape));
}

template <MapOp op, bool swapped = false>
Value binary(Call& call) {
  const Term a = call.tensor(0);
  const Term b = second_operand(call);
  return swapped ? combine(op, b, a) : combine(op, a, b);
}

Value equal(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value a = call.tensor(0);
  const Value b = call.tensor(1);
  if (a->dtype() != DType::String || b->dtype() != DType::String) return binary<MapOp::Eq>(call);
  const Shape shape = builder.broadcast_shape(a->shape(), b->shape());
  return builder
      .control({"string_equal", {{DType::Bool, shape}}},
               {builder.broadcast(a, shape), builder.broadcast(b, shape)})
      .at(0);
}

/// Padding to a multiple takes the remainder of a negative size, and this keeps the result a size.
Value remainder_of_sizes(Call& call, Value a, Value b) {
  Evaluator& evaluator = call.scope.workspace.evaluator(false);
  const auto size_of = [&](Value x) {
    const bool is_size =
        x->dtype() == DType::Int64 && element_count(x->shape()) == 1 && evaluator.is_decidable(x);
    return is_size ? as_size(evaluator.elements(x)[0]) : std::nullopt;
  };
  const std::optional<Size> dividend = size_of(a);
  const std::optional<Size> divisor = dividend ? size_of(b) : std::nullopt;
  if (!divisor || !provably_le(1, *divisor)) return nullptr;
  return call.builder.broadcast(call.builder.size_value(mod(*dividend, *divisor)),
                                call.builder.broadcast_shape(a->shape(), b->shape()));
}

Value modulo(Call& call) {
  const Term a = call.tensor(0);
  if (call.flag("fmod") || a->dtype() == DType::UInt64) return binary<MapOp::Rem>(call);
  const Term b = call.tensor(1);
  if (const Value size = remainder_of_sizes(call, a, b)) return size;
  const Term remainder = floor_remainder(a, b);
  // Even a zero takes the divisor's sign.
  return is_float(a->dtype()) ? where(remainder == 0.0, where(b < 0, b.like(-0.0), b.like(0)), remainder)
                              : remainder;
}

Value power(Call& call) {
  const Term base = call.tensor(0);
  const Term exponent = second_operand(call);
  if (base->dtype() == exponent->dtype()) return combine(MapOp::Pow, base, exponent);
  DType common = is_float(base->dtype()) ? arithmetic_type(base->dtype()) : DType::Int64;
  if (exponent->dtype() == DType::Float64 || (is_float(exponent->dtype()) && common == DType::Int64))
    common = DType::Float64;
  return convert_to(convert_to(base, common).map(MapOp::Pow, convert_to(exponent, common)), base->dtype());
}

Value shift(Call& call) {
  const std::string direction = call.text("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    fail<FormatError>("expected the direction 'LEFT' or 'RIGHT', found '{}'", direction);
  return direction == "LEFT" ? binary<MapOp::ShiftLeft>(call) : binary<MapOp::ShiftRight>(call);
}

template <MapOp op>
Value variadic(Call& call) {
  Term result = call.tensor(0);
  for (int input = 1; input < call.input_count(); ++input) result = combine(op, result, call.tensor(input));
  return result;
}

Value mean(Call& call) {
  Term sum = expect_floats(call.tensor(0), "the inputs").widened();
  for (int input = 1; input < call.input_count(); ++input) sum = sum + call.tensor(input).widened();
  return (sum / call.input_count()).to(call.tensor(0)->dtype());
}

Value clip(Call& call) {
  Term x = call.tensor(0);
  if (call.opset() < 11) {
    constexpr double largest = std::numeric_limits<float>::max();
    return clamp(x, call.real("min", -largest), call.real("max", largest));
  }
  const auto bound = [&](int input) { return x.with(call.builder.reshape(call.tensor(input), {})); };
  if (call.has(1)) x = combine(MapOp::Max, x, bound(1));
  if (call.has(2)) x = combine(MapOp::Min, x, bound(2));
  return x;
}

Value choose(Call& call) { return where(call.tensor(0), call.tensor(1), call.tensor(2)); }

constexpr Lowering table[] = {
    {"Abs", unary<MapOp::Abs>},
    {"Acos", unary<MapOp::Acos>},
    {"Acosh", float_formula<frontend::acosh>},
    {"Add", binary<MapOp::Add>},
    {"And", binary<MapOp::And>},
    {"Asin", unary<MapOp::Asin>},
    {"Asinh", float_formula<frontend::asinh>},
    {"Atan", unary<MapOp::Atan>},
    {"Atanh", float_formula<frontend::atanh>},
    {"BitShift", shift},
    {"BitwiseAnd", binary<MapOp::And>},
    {"BitwiseNot", unary<MapOp::Not>},
    {"BitwiseOr", binary<MapOp::Or>},
    {"BitwiseXor", binary<MapOp::Xor>},
    {"Ceil", unary<MapOp::Ceil>},
    {"Clip", clip},
    {"Cos", unary<MapOp::Cos>},
    {"Cosh", unary<MapOp::Cosh>},
    {"Div", binary<MapOp::Div>},
    {"Equal", equal},
    {"Erf", erf},
    {"Exp", unary<MapOp::Exp>},
    {"Expm1", unary<MapOp::Expm1>},
    {"Floor", unary<MapOp::Floor>},
    {"Greater", binary<MapOp::Lt, true>},
    {"GreaterOrEqual", binary<MapOp::Le, true>},
    {"IsInf", is_inf},
    {"IsNaN", is_nan},
    {"Less", binary<MapOp::Lt>},
    {"LessOrEqual", binary<MapOp::Le>},
    {"Log", unary<MapOp::Log>},
    {"Log1p", unary<MapOp::Log1p>},
    {"Max", variadic<MapOp::Max>},
    {"Mean", mean},
    {"Min", variadic<MapOp::Min>},
    {"Mod", modulo},
    {"Mul", binary<MapOp::Mul>},
    {"Neg", unary<MapOp::Neg>},
    {"Not", unary<MapOp::Not>},
    {"Or", binary<MapOp::Or>},
    {"Pow", power},
    {"Reciprocal", float_formula<frontend::reciprocal>},
    {"Round", unary<MapOp::Round>},
    {"Sigmoid", unary<MapOp::Sigmoid>},
    {"Sign", signum},
    {"Sin", unary<MapOp::Sin>},
    {"Sinh", unary<MapOp::Sinh>},
    {"Sqrt", unary<MapOp::Sqrt>},
    {"Sub", binary<MapOp::Sub>},
    {"Sum", variadic<MapOp::Add>},
    {"Tan", unary<MapOp::Tan>},
    {"Tanh", unary<MapOp::Tanh>},
    {"Where", choose},
    {"Xor", binary<MapOp::Xor>},
};

}  // namespace

std::span<const Lowering> elementwise_lowerings() { return table; }

}  // namespace roost::onnx
