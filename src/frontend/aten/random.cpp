#include "frontend/random.h"

#include <cmath>
#include <numbers>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/ordering.h"
#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using frontend::Random;

Random random_of(Call& call) { return {call.builder, call.next_stream()}; }

/// The `size` argument, or else the shape of `self`.
Shape shape_of(Call& call) { return call.has("size") ? call.sizes("size") : call.self()->shape(); }

DType wide_type(Call& call) {
  return is_float(call.result_dtype()) ? arithmetic_type(call.result_dtype()) : DType::Float32;
}

Term parameter(Call& call, std::string_view name, double fallback) {
  return call.operand(call.has(name) ? call.item(name) : Item{fallback}, wide_type(call));
}

Value uniform(Call& call) {
  const Term low = parameter(call, "from", 0);
  return (random_of(call).uniform(shape_of(call), call.result_dtype()) * (parameter(call, "to", 1) - low) +
          low)
      .to(call.result_dtype());
}

Term gaussian(Call& call, double mean, double deviation) {
  const Term center = parameter(call, "mean", mean);
  const Term scale = parameter(call, "std", deviation);
  const Shape shape = call.has("size") || call.has("self")
                          ? shape_of(call)
                          : call.builder.broadcast_shape(center->shape(), scale->shape());
  return random_of(call).normal(shape, wide_type(call)) * scale + center;
}

Value normal(Call& call) { return gaussian(call, 0, 1).to(call.result_dtype()); }
Value log_normal(Call& call) { return gaussian(call, 1, 2).map(MapOp::Exp).to(call.result_dtype()); }

Term unit_exponential(Call& call) { return random_of(call).exponential(shape_of(call), wide_type(call)); }

Value exponential(Call& call) {
  return (unit_exponential(call) / parameter(call, "lambd", 1)).to(call.result_dtype());
}

Value geometric(Call& call) {
  const Term trials = unit_exponential(call) / -(-parameter(call, "p", 0)).map(MapOp::Log1p);
  return trials.map(MapOp::Ceil).to(call.result_dtype());
}

Value cauchy(Call& call) {
  const Term angle = (random_of(call).uniform(shape_of(call), wide_type(call)) - 0.5) * std::numbers::pi;
  return (angle.map(MapOp::Tan) * parameter(call, "sigma", 1) + parameter(call, "median", 0))
      .to(call.result_dtype());
}

Value bernoulli(Call& call) {
  const bool is_own_probability =
      !call.has("p") && !is_in_place(operator_name(call.target())) && call.target() != "aten.bernoulli.float";
  const Term probability = parameter(call, is_own_probability ? "self" : "p", 0.5);
  return random_of(call)
      .bernoulli(probability.with(call.builder.broadcast(probability, shape_of(call))))
      .to(call.result_dtype());
}

Value random_integer(Call& call) {
  const auto limit = [&](std::string_view name, std::string_view other_name, std::optional<Item> fallback) {
    if (!call.has(name) && !call.has(other_name) && !fallback)
      fail<UnsupportedError>("without an upper limit");
    return call.operand(
        call.has(name) ? call.item(name) : (call.has(other_name) ? call.item(other_name) : *fallback),
        DType::Int64);
  };
  const Term low = limit("low", "from", Item{Size(0)});
  const Term span = limit("high", "to", std::nullopt) - low;
  const Term bits = random_of(call).bits(shape_of(call));
  // A span of 2^63 or more has wrapped around. Its even offsets are then drawn.
  const Term half = span.map(MapOp::ShiftRight, 1) & low.with(call.builder.size_value(INT64_MAX));
  return (low + where(span < 0.0, bits.map(MapOp::Rem, half) * 2.0, bits.map(MapOp::Rem, span)))
      .to(call.result_dtype());
}

Value permutation(Call& call) {
  return call.builder.cast(call.builder.add(op::Sort{}, {random_of(call).bits({call.size("n")})}),
                           call.result_dtype());
}

Value multinomial(Call& call) {
  const Term weights = Term(call.builder, call.self()).widened();
  const Size count = call.size("num_samples");
  if (call.flag("replacement")) return random_of(call).categorical(weights, count);
  // Of clocks that run at the weights' rates, the first to ring are a sample without replacement.
  const Term speeds = weights / random_of(call).exponential(weights->shape(), weights->dtype());
  if (count == 1) return frontend::arg_reduce(call.builder, ReduceOp::Max, speeds, weights->rank() - 1);
  return frontend::sort_along(call.builder, speeds, -1, true, count).positions;
}

constexpr Lowering table[] = {
    {"aten.bernoulli", bernoulli},
    {"aten.cauchy", cauchy},
    {"aten.exponential", exponential},
    {"aten.geometric", geometric},
    {"aten.log_normal", log_normal},
    {"aten.multinomial", multinomial},
    {"aten.normal", normal},
    {"aten.normal_functional", normal},
    {"aten.rand", uniform},
    {"aten.rand_like", uniform},
    {"aten.randint", random_integer},
    {"aten.randint_like", random_integer},
    {"aten.randn", normal},
    {"aten.randn_like", normal},
    {"aten.random", random_integer},
    {"aten.randperm", permutation},
    {"aten.uniform", uniform},
};

}  // namespace

std::span<const Lowering> random_lowerings() { return table; }

}  // namespace roost::aten
