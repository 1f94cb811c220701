#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"

namespace roost::aten {
namespace {

using frontend::progression;

/// The `size` argument, or else the shape of `self`.
Value filled(Call& call, const Item& value) {
  call.ignore({"self"});
  const Shape shape = call.has("size") ? call.sizes("size") : call.self()->shape();
  return call.builder.broadcast(call.stored(value, call.result_dtype()), shape);
}

Value zeros(Call& call) {
  call.ignore({"stride", "physical_layout"});
  return filled(call, {Size(0)});
}

Value ones(Call& call) { return filled(call, {Size(1)}); }
Value full(Call& call) { return filled(call, call.item("fill_value")); }
Value fill(Call& call) { return filled(call, call.item("value")); }
Value scalar_tensor(Call& call) { return call.stored("s", call.result_dtype()); }

Value arange(Call& call) {
  const DType dtype = call.result_dtype();
  const auto is_whole = [&](std::string_view name) {
    if (!call.has(name)) return true;
    const auto* number = call.item(name).as<Number>();
    return call.item(name).as<Size>() || (number && is_integer(number->value->dtype()));
  };
  if (is_whole("start") && is_whole("end") && is_whole("step")) {
    const Size start = call.size("start", 0);
    const Size step = call.size("step", 1);
    const Size count = max(0, ceil_div(call.size("end") - start, step));
    return call.builder.cast(progression(call.builder, count, start, step), dtype);
  }
  const double start = call.real("start", 0);
  const double step = call.real("step", 1);
  const bool counts_in_wholes = start == std::floor(start) && step == std::floor(step);
  if (!counts_in_wholes && !is_float(dtype))
    fail<UnsupportedError>("of integers with a fractional start or step");
  Size count;
  if (is_whole("end") && counts_in_wholes) {
    count = ceil_div(call.size("end") - static_cast<int64_t>(start), static_cast<int64_t>(step));
  } else {
    count = static_cast<int64_t>(std::ceil((call.real("end") - start) / step));
  }
  const Term position = Term(call.builder, progression(call.builder, max(0, count))).to(DType::Float64);
  return (position * step + start).to(dtype);
}

Value linspace(Call& call) {
  const Size count = call.size("steps");
  const DType dtype = call.result_dtype();
  const auto limit = [&](std::string_view name) {
    return call.operand(name, is_float(dtype) ? DType::Float64 : dtype).to(DType::Float64);
  };
  const Term start = limit("start");
  const Term end = limit("end");
  const Term step = (end - start) / call.operand(Item{max(count - 1, 1)}, DType::Float64);
  const Term position = start.with(progression(call.builder, count));
  const Term remaining = start.with(progression(call.builder, count, count - 1, -1));
  // Each half counts from its own end, which makes both ends exact.
  return where(position < call.operand(Item{max(floor_div(count, 2), 1)}, DType::Int64),
               start + position.to(DType::Float64) * step, end - remaining.to(DType::Float64) * step)
      .to(dtype);
}

Value eye(Call& call) {
  const Shape shape{call.size("n"), call.size("m", call.size("n"))};
  const Value on_diagonal =
      call.builder.map(MapOp::Eq, {call.builder.iota(shape, 0), call.builder.iota(shape, 1)});
  return call.builder.cast(on_diagonal, call.result_dtype());
}

constexpr Lowering table[] = {
    {"aten.arange", arange},       {"aten.empty", zeros},
    {"aten.empty_like", zeros},    {"aten.empty_permuted", zeros},
    {"aten.empty_strided", zeros}, {"aten.eye", eye},
    {"aten.fill", fill},           {"aten.full", full},
    {"aten.full_like", full},      {"aten.linspace", linspace},
    {"aten.new_empty", zeros},     {"aten.new_empty_strided", zeros},
    {"aten.new_full", full},       {"aten.new_ones", ones},
    {"aten.new_zeros", zeros},     {"aten.ones", ones},
    {"aten.ones_like", ones},      {"aten.scalar_tensor", scalar_tensor},
    {"aten.zero", zeros},          {"aten.zeros", zeros},
    {"aten.zeros_like", zeros},
};

}  // namespace

std::span<const Lowering> factory_lowerings() { return table; }

}  // namespace roost::aten
