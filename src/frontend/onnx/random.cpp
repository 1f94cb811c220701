#include "frontend/random.h"

#include <bit>

#include "core/fail.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using frontend::Random;

Random random_of(Call& call) {
  if (!call.has("seed")) return {call.builder, call.scope.workspace.session.nodes_lowered};
  return {call.builder, 0, std::bit_cast<int64_t>(call.real("seed"))};
}

struct Requested {
  Shape shape;
  DType dtype;
};

/// From the input if there is one, else from the attributes.
Requested requested(Call& call) {
  const DType dtype = call.dtype("dtype", call.has(0) ? call.tensor(0)->dtype() : DType::Float32);
  if (!is_float(dtype)) fail<FormatError>("dtype: expected a float type, found {}", to_string(dtype));
  if (call.has(0)) return {call.tensor(0)->shape(), dtype};
  call.attribute("shape");
  const std::vector<int64_t> shape = call.integers("shape");
  return {{shape.begin(), shape.end()}, dtype};
}

Value uniform(Call& call) {
  const auto [shape, dtype] = requested(call);
  const double low = call.real("low", 0);
  return (random_of(call).uniform(shape, dtype) * (call.real("high", 1) - low) + low).to(dtype);
}

Value normal(Call& call) {
  const auto [shape, dtype] = requested(call);
  return (random_of(call).normal(shape, dtype) * call.real("scale", 1) + call.real("mean", 0)).to(dtype);
}

Value bernoulli(Call& call) {
  const DType dtype = call.dtype("dtype", call.tensor(0)->dtype());
  return call.builder.bitcast(random_of(call).bernoulli(call.tensor(0)).to(carrier(dtype)), dtype);
}

Value multinomial(Call& call) {
  const Term logits = call.tensor(0).widened();
  const int64_t count = call.integer("sample_size", 1);
  if (logits->rank() != 2 || count < 0) {
    fail<FormatError>("expected a matrix and a sample_size of 0 or more, found {} and {}",
                      to_string(logits->shape()), count);
  }
  const Value classes = random_of(call).categorical(logits.with(call.builder.softmax(logits, 1)), count);
  return call.builder.cast(classes, call.dtype("dtype", DType::Int32));
}

Values dropout(Call& call) {
  call.ignore({"ratio", "is_test", "consumed_inputs", "seed"});
  const Term x = call.tensor(0);
  if (!call.has(2) || call.known_reals(2) == std::vector{0.0})
    return {x, call.builder.full(x->shape(), int64_t{1}, call.opset() < 10 ? x->dtype() : DType::Bool)};
  const auto number = [&](int input) { return x.with(call.builder.reshape(call.tensor(input), {})); };
  const Term ratio = call.has(1) ? number(1) : x.widened().like(0.5);
  const Random random = call.has("seed") ? Random(call.builder, 0, call.integer("seed")) : random_of(call);
  const auto [values, kept] = frontend::dropout(random, x, where(number(2), ratio, ratio.like(0)));
  return {values, kept};
}

constexpr Lowering table[] = {
    {"Bernoulli", bernoulli},       {"Dropout", dropout},         {"Multinomial", multinomial},
    {"RandomNormal", normal},       {"RandomNormalLike", normal}, {"RandomUniform", uniform},
    {"RandomUniformLike", uniform},
};

}  // namespace

std::span<const Lowering> random_lowerings() { return table; }

}  // namespace roost::onnx
