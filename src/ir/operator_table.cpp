#include "ir/operator_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace roost {
namespace {

constexpr int floats = MapOpInfo::Floats;
constexpr int integers = MapOpInfo::Integers;
constexpr int numbers = floats | integers;
constexpr int bits = MapOpInfo::Bools | integers;
constexpr int anything = bits | floats;

constexpr MapOpInfo transcendental(MapOp op, std::string_view name) {
  return {op, name, 1, floats, false, false, true};
}

constexpr std::array map_ops{
    MapOpInfo{MapOp::Cast, "cast", 1, anything},
    MapOpInfo{MapOp::Neg, "neg", 1, numbers},
    MapOpInfo{MapOp::Abs, "abs", 1, numbers},
    MapOpInfo{MapOp::Not, "not", 1, bits},
    transcendental(MapOp::Exp, "exp"),
    transcendental(MapOp::Expm1, "expm1"),
    transcendental(MapOp::Log, "log"),
    transcendental(MapOp::Log1p, "log1p"),
    transcendental(MapOp::Sqrt, "sqrt"),
    transcendental(MapOp::Rsqrt, "rsqrt"),
    transcendental(MapOp::Sin, "sin"),
    transcendental(MapOp::Cos, "cos"),
    transcendental(MapOp::Tan, "tan"),
    transcendental(MapOp::Asin, "asin"),
    transcendental(MapOp::Acos, "acos"),
    transcendental(MapOp::Atan, "atan"),
    transcendental(MapOp::Sinh, "sinh"),
    transcendental(MapOp::Cosh, "cosh"),
    transcendental(MapOp::Tanh, "tanh"),
    transcendental(MapOp::Erf, "erf"),
    transcendental(MapOp::Sigmoid, "sigmoid"),
    transcendental(MapOp::Gelu, "gelu"),
    transcendental(MapOp::GeluTanh, "gelu_tanh"),
    MapOpInfo{MapOp::Floor, "floor", 1, floats},
    MapOpInfo{MapOp::Ceil, "ceil", 1, floats},
    MapOpInfo{MapOp::Trunc, "trunc", 1, floats},
    MapOpInfo{MapOp::Round, "round", 1, floats},
    MapOpInfo{.op = MapOp::IsNan, .name = "is_nan", .arity = 1, .operand_types = floats, .gives_bool = true},
    MapOpInfo{.op = MapOp::Add, .name = "add", .arity = 2, .operand_types = numbers, .commutes = true},
    MapOpInfo{MapOp::Sub, "sub", 2, numbers},
    MapOpInfo{.op = MapOp::Mul, .name = "mul", .arity = 2, .operand_types = numbers, .commutes = true},
    MapOpInfo{MapOp::Div, "div", 2, numbers},
    MapOpInfo{.op = MapOp::Rem, .name = "rem", .arity = 2, .operand_types = numbers, .costly = true},
    MapOpInfo{.op = MapOp::Pow, .name = "pow", .arity = 2, .operand_types = numbers, .costly = true},
    MapOpInfo{.op = MapOp::Atan2, .name = "atan2", .arity = 2, .operand_types = floats, .costly = true},
    MapOpInfo{.op = MapOp::Min, .name = "min", .arity = 2, .operand_types = anything, .commutes = true},
    MapOpInfo{.op = MapOp::Max, .name = "max", .arity = 2, .operand_types = anything, .commutes = true},
    MapOpInfo{.op = MapOp::And, .name = "and", .arity = 2, .operand_types = bits, .commutes = true},
    MapOpInfo{.op = MapOp::Or, .name = "or", .arity = 2, .operand_types = bits, .commutes = true},
    MapOpInfo{.op = MapOp::Xor, .name = "xor", .arity = 2, .operand_types = bits, .commutes = true},
    MapOpInfo{MapOp::ShiftLeft, "shift_left", 2, integers},
    MapOpInfo{MapOp::ShiftRight, "shift_right", 2, integers},
    MapOpInfo{.op = MapOp::Eq,
              .name = "eq",
              .arity = 2,
              .operand_types = anything,
              .gives_bool = true,
              .commutes = true},
    MapOpInfo{.op = MapOp::Ne,
              .name = "ne",
              .arity = 2,
              .operand_types = anything,
              .gives_bool = true,
              .commutes = true},
    MapOpInfo{.op = MapOp::Lt, .name = "lt", .arity = 2, .operand_types = anything, .gives_bool = true},
    MapOpInfo{.op = MapOp::Le, .name = "le", .arity = 2, .operand_types = anything, .gives_bool = true},
    MapOpInfo{MapOp::Where, "where", 3, anything},
};

constexpr bool is_in_enum_order() {
  for (size_t i = 0; i < map_ops.size(); ++i) {
    if (static_cast<size_t>(map_ops[i].op) != i) return false;
  }
  return map_ops.back().op == MapOp::Where;
}
static_assert(is_in_enum_order());

}  // namespace

const MapOpInfo& info(MapOp op) { return map_ops[static_cast<size_t>(op)]; }

std::string to_string(MapOp op) { return std::string(info(op).name); }

std::string to_string(Container container) {
  constexpr std::array names{"tensor", "sequence", "optional tensor", "optional sequence"};
  return names[static_cast<size_t>(container)];
}

std::string to_string(ReduceOp op) {
  constexpr std::array names{"sum", "product", "min", "max"};
  return names[static_cast<size_t>(op)];
}

MapOp combiner(ReduceOp op) {
  constexpr std::array combiners{MapOp::Add, MapOp::Mul, MapOp::Min, MapOp::Max};
  return combiners[static_cast<size_t>(op)];
}

Scalar identity(ReduceOp op, DType dtype) {
  if (op == ReduceOp::Sum || op == ReduceOp::Product) return convert(op == ReduceOp::Product, dtype);
  const bool greatest = op == ReduceOp::Min;
  if (dtype == DType::Bool) return greatest;
  if (is_float(dtype)) return (greatest ? 1 : -1) * std::numeric_limits<double>::infinity();
  const bool is_signed = scalar_as<int64_t>(convert(int64_t{-1}, dtype)) < 0;
  const auto top =
      static_cast<int64_t>(~uint64_t{0} >> (64 - 8 * element_bytes(dtype) + (is_signed ? 1 : 0)));
  return greatest ? top : (is_signed ? -top - 1 : 0);
}

bool is_view(const Node& node) {
  return node.is<op::Reshape>() || node.is<op::Transpose>() || node.is<op::Broadcast>() ||
         node.is<op::Slice>();
}

bool is_product(const Node& node) { return node.is<op::MatMul>() || node.is<op::Conv>(); }

bool is_widening(const Node& node) {
  return node.is(MapOp::Cast) && converts_exactly(node.inputs[0]->dtype(), node.dtype());
}

std::optional<Scalar> uniform_value(Value x) {
  while (is_view(*x)) x = x->inputs[0];
  return x->is<op::Constant>() ? std::optional(x->as<op::Constant>()->value) : std::nullopt;
}

bool op::Constant::operator==(const Constant& other) const {
  const double* mine = std::get_if<double>(&value);
  const double* theirs = std::get_if<double>(&other.value);
  if (dtype != other.dtype) return false;
  if (mine == nullptr || theirs == nullptr) return value == other.value;
  return std::bit_cast<uint64_t>(*mine) == std::bit_cast<uint64_t>(*theirs);
}

std::span<const op::CallResult> results_of(const Node& node) {
  if (const auto* call = node.as<op::Call>()) return call->results;
  if (const auto* control = node.as<op::Control>()) return control->results;
  return {};
}

bool has_effects(const Node& node) {
  return node.is<op::Control>() || (node.is<op::Call>() && !node.as<op::Call>()->pure);
}

bool op::CallArgument::operator==(const CallArgument& other) const {
  const double* mine = std::get_if<double>(&held);
  const double* theirs = std::get_if<double>(&other.held);
  if (mine == nullptr || theirs == nullptr) return held == other.held;
  return Constant{*mine, DType::Float64} == Constant{*theirs, DType::Float64};
}

bool op::Literal::operator==(const Literal& other) const {
  return tensor.dtype() == other.tensor.dtype() && tensor.shape() == other.tensor.shape() &&
         (tensor.data() == other.tensor.data() ||
          std::memcmp(tensor.data(), other.tensor.data(), tensor.byte_count()) == 0);
}

}  // namespace roost
