#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

template <class T>
Tensor vector_of(DType dtype, const std::vector<T>& values) {
  return Tensor::of(dtype, {std::ssize(values)}, std::vector<Scalar>(values.begin(), values.end()));
}

Tensor constant_data(Call& call) {
  if (call.has("value_float"))
    return vector_of(DType::Float32, std::vector{call.real("value_float")}).viewed_as(DType::Float32, {});
  if (call.has("value_int"))
    return vector_of(DType::Int64, std::vector{call.integer("value_int")}).viewed_as(DType::Int64, {});
  if (call.has("value_string")) return Tensor::strings({}, {call.text("value_string")});
  if (call.has("value_floats")) return vector_of(DType::Float32, call.reals("value_floats"));
  if (call.has("value_ints")) return vector_of(DType::Int64, call.integers("value_ints"));
  if (call.has("value_strings"))
    return Tensor::strings({std::ssize(call.texts("value_strings"))}, call.texts("value_strings"));
  return call.data(call.has("sparse_value") ? "sparse_value" : "value");
}

Value constant_of_shape(Call& call) {
  GraphBuilder& builder = call.builder;
  if (!call.has("value")) return builder.full(call.sizes(0), 0.0, DType::Float32);
  const Tensor value = call.data("value");
  if (value.element_count() != 1) fail<FormatError>("expected one value, found {}", value.element_count());
  return builder.broadcast(call.scope.workspace.constant(value.viewed_as(value.dtype(), {})), call.sizes(0));
}

Value eye_like(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.parameter(0);
  if (x->rank() != 2) fail<FormatError>("expected rank 2, found {}", x->rank());
  const Term offset{builder, builder.add(op::Iota{x->shape(), 0, {-1, 1}})};
  return (offset == offset.with(builder.size_value(call.integer("k", 0))))
      .to(call.dtype("dtype", x->dtype()));
}

Value range(Call& call) {
  GraphBuilder& builder = call.builder;
  const DType dtype = call.tensor(0)->dtype();
  // Float16 and BFloat16 are worked out in Float32 in any case.
  call.ignore({"stash_type"});
  const auto operand = [&](int input) {
    return Term(builder, builder.reshape(call.tensor(input), {})).widened();
  };
  const Term start = operand(0);
  const Term limit = operand(1);
  const Term delta = operand(2);
  Evaluator& evaluator = call.scope.workspace.evaluator(false);
  const auto known = [&](Value value) { return as_size(evaluator.elements(value)[0]); };

  const std::optional<Size> step = known(delta);
  if (step == Size(0)) fail<FormatError>("expected a delta other than zero");
  const std::optional<Size> first = known(start);
  const std::optional<Size> end = known(limit);
  if (first && end && step && step->is_constant()) {
    const Size span = step->constant() > 0 ? *end - *first : *first - *end;
    return builder.cast(
        frontend::progression(builder, ceil_div(max(span, 0), max(*step, -*step)), *first, *step), dtype);
  }
  const Term steps = is_float(dtype)
                         ? ((limit.to(DType::Float64) - start.to(DType::Float64)) / delta.to(DType::Float64))
                               .map(MapOp::Ceil)
                               .to(DType::Int64)
                         : -floor_divide(start - limit, delta);
  const Value count = steps.map(MapOp::Max, 0.0);
  const std::optional<Size> known_count = known(count);
  const Size length =
      known_count ? *known_count : builder.measure(count, {0, 1, GraphBuilder::largest_size})[0];
  return (start + start.with(frontend::progression(builder, length)).to(start->dtype()) * delta).to(dtype);
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"Constant", +[](Call& call) { return call.scope.workspace.constant(constant_data(call)); }},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"Range", range},
});

}  // namespace

std::span<const Lowering> factory_lowerings() { return lowerings; }

}  // namespace roost::onnx
