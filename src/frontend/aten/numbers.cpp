#include <cmath>

#include "core/fail.h"
#include "frontend/aten/sympy.h"
#include "frontend/aten/table.h"

namespace roost::aten {
namespace {

Item size_of_axis(Call& call) { return {call.self()->size(call.axis("dim", call.self()->rank()))}; }
Item element_total(Call& call) { return {element_count(call.self()->shape())}; }

Item only_element(Call& call) {
  const Term x(call.builder, call.builder.reshape(call.self(), {}));
  return {Number{x.widened().to(is_float(x->dtype()) ? DType::Float64 : arithmetic_type(x->dtype()))}};
}

Item number(const Term& value) { return {Number{value}}; }

DType number_type(Call& call) { return is_float(call.promoted({"a", "b"})) ? DType::Float64 : DType::Int64; }

bool has_only_sizes(Call& call) { return call.item("a").as<Size>() && call.item("b").as<Size>(); }
bool has_only_constants(Call& call) { return call.item("a").scalar() && call.item("b").scalar(); }

/// Python's arithmetic: on sizes, on floats that are constant, or else on tensors of rank 0.
template <MapOp op>
Item arithmetic(Call& call) {
  if (has_only_sizes(call)) {
    const Size a = call.size("a");
    const Size b = call.size("b");
    switch (op) {
      case MapOp::Add: return {a + b};
      case MapOp::Sub: return {a - b};
      case MapOp::Mul: return {a * b};
      case MapOp::Min: return {min(a, b)};
      case MapOp::Max: return {max(a, b)};
      case MapOp::Pow: return {power(a, b)};
      default: break;
    }
  }
  if (has_only_constants(call)) {
    const double a = call.real("a");
    const double b = call.real("b");
    switch (op) {
      case MapOp::Add: return {a + b};
      case MapOp::Sub: return {a - b};
      case MapOp::Mul: return {a * b};
      case MapOp::Div: return {a / b};
      case MapOp::Min: return {std::min(a, b)};
      case MapOp::Max: return {std::max(a, b)};
      default: return {std::pow(a, b)};
    }
  }
  const DType dtype = op == MapOp::Div ? DType::Float64 : number_type(call);
  Number result{call.operand("a", dtype).map(op, call.operand("b", dtype))};
  if (has_only_sizes(call)) result.ratio = {call.size("a"), call.size("b")};
  return {result};
}

template <Size (*on_sizes)(const Size&, const Size&), Term (*on_tensors)(const Term&, const Term&)>
Item floored(Call& call) {
  if (has_only_sizes(call)) return {on_sizes(call.size("a"), call.size("b"))};
  return number(on_tensors(call.operand("a", number_type(call)), call.operand("b", number_type(call))));
}

Item negate(Call& call) {
  if (call.item("a").as<Size>()) return {-call.size("a")};
  return call.item("a").scalar() ? Item{-call.real("a")} : number(-call.operand("a", number_type(call)));
}

Item to_float(Call& call) {
  return call.item("a").scalar() ? Item{call.real("a")} : number(call.operand("a", DType::Float64));
}

Item square_root(Call& call) {
  return call.item("a").scalar() ? Item{std::sqrt(call.real("a"))}
                                 : number(call.operand("a", DType::Float64).map(MapOp::Sqrt));
}

template <MapOp op>
Item to_integer(Call& call) {
  const Item& a = call.item("a");
  if (a.as<Size>()) return a;
  if (a.scalar()) {
    const double real = call.real("a");
    return {Size(static_cast<int64_t>(op == MapOp::Floor  ? std::floor(real)
                                      : op == MapOp::Ceil ? std::ceil(real)
                                                          : real))};
  }
  if (const auto* computed = a.as<Number>(); computed && computed->ratio) {
    const auto& [dividend, divisor] = *computed->ratio;
    if (op == MapOp::Ceil) return {ceil_div(dividend, divisor)};
    if (op == MapOp::Floor || (provably_le(0, dividend) && provably_le(0, divisor)))
      return {floor_div(dividend, divisor)};
  }
  return number(call.operand(a, DType::Float64).map(op).to(DType::Int64));
}

template <Truth (*on_sizes)(const Size&, const Size&), MapOp op, bool swapped = false>
Item compare(Call& call) {
  const std::string_view first = swapped ? "b" : "a";
  const std::string_view second = swapped ? "a" : "b";
  if (has_only_sizes(call)) return {on_sizes(call.size(first), call.size(second))};
  return number(call.operand(first, number_type(call)).map(op, call.operand(second, number_type(call))));
}

Truth truth(Call& call, std::string_view name) {
  const Item& item = call.item(name);
  if (item.as<Truth>()) return *item.as<Truth>();
  if (item.as<bool>()) return always(*item.as<bool>());
  Truth measured =
      less(0, call.builder.measure(call.operand(item, DType::Bool).to(DType::Int64), {0, 1, 1})[0]);
  measured.text = "the values in a tensor to pass the model's check";
  return measured;
}

template <Truth (*combine)(const Truth&, const Truth&), MapOp op>
Item connective(Call& call) {
  if (call.item("a").as<Number>() || call.item("b").as<Number>()) {
    const DType dtype = call.promoted({"a", "b"});
    return number(call.operand("a", dtype).map(op, call.operand("b", dtype)));
  }
  return {combine(truth(call, "a"), truth(call, "b"))};
}

Item logical_not(Call& call) {
  return call.item("a").as<Number>() ? number(~call.operand("a", DType::Bool))
                                     : Item{negation(truth(call, "a"))};
}

Item assert_condition(Call& call) {
  call.ignore({"assert_msg"});
  call.require(truth(call, "self"));
  return {};
}

Item assert_range(Call& call) {
  const auto* computed = call.item("size").as<Number>();
  constexpr int64_t limit = GraphBuilder::largest_size;
  const Size size =
      computed != nullptr ? call.builder.measure(computed->value, {-limit, 1, limit})[0] : call.size("size");
  call.require(at_most(call.size("min", size), size));
  call.require(at_most(size, call.size("max", size)));
  return {};
}

/// The engine checks its inputs' types, and those of all other values follow from them.
Item assert_metadata(Call& call) {
  call.ignore({"a", "size", "stride", "dtype"});
  return {};
}

constexpr Lowering table[] = {
    {"aten._assert_scalar", assert_condition},
    {"aten._assert_tensor_metadata", assert_metadata},
    {"aten._local_scalar_dense", only_element},
    {"aten.item", only_element},
    {"aten.sym_constrain_range", assert_range},
    {"aten.sym_constrain_range_for_size", assert_range},
    {"aten.sym_numel", element_total},
    {"aten.sym_size", size_of_axis},
    {"math.ceil", to_integer<MapOp::Ceil>},
    {"math.floor", to_integer<MapOp::Floor>},
    {"math.trunc", to_integer<MapOp::Trunc>},
    {"operator.add", arithmetic<MapOp::Add>},
    {"operator.and_", connective<both, MapOp::And>},
    {"operator.eq", compare<equal, MapOp::Eq>},
    {"operator.floordiv", floored<floor_div, frontend::floor_divide>},
    {"operator.ge", compare<at_most, MapOp::Le, true>},
    {"operator.gt", compare<less, MapOp::Lt, true>},
    {"operator.le", compare<at_most, MapOp::Le>},
    {"operator.lt", compare<less, MapOp::Lt>},
    {"operator.mod", floored<mod, frontend::floor_remainder>},
    {"operator.mul", arithmetic<MapOp::Mul>},
    {"operator.ne", compare<unequal, MapOp::Ne>},
    {"operator.neg", negate},
    {"operator.or_", connective<either, MapOp::Or>},
    {"operator.pow", arithmetic<MapOp::Pow>},
    {"operator.sub", arithmetic<MapOp::Sub>},
    {"operator.truediv", arithmetic<MapOp::Div>},
    {"torch._sym_sqrt", square_root},
    {"torch.sym_float", to_float},
    {"torch.sym_int", to_integer<MapOp::Trunc>},
    {"torch.sym_max", arithmetic<MapOp::Max>},
    {"torch.sym_min", arithmetic<MapOp::Min>},
    {"torch.sym_not", logical_not},
};

}  // namespace

std::span<const Lowering> number_lowerings() { return table; }

}  // namespace roost::aten
