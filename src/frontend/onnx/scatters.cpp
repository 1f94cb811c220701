#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/ordering.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

std::optional<ReduceOp> fold_of(Call& call, DType dtype) {
  const std::string name = call.text("reduction", "none");
  if (name == "none") return std::nullopt;
  if (is_opaque(dtype)) fail<UnsupportedError>("the reduction '{}' of {}", name, to_string(dtype));
  if (name == "add" || name == "mean") return fold_for(ReduceOp::Sum, dtype);
  if (name == "mul") return fold_for(ReduceOp::Product, dtype);
  if (name == "min") return ReduceOp::Min;
  if (name == "max") return ReduceOp::Max;
  fail<FormatError>("reduction: expected none, add, mul, min, max or mean, found '{}'", name);
}

/// `put` scatters updates into data, with a fold.
Value scattered(Call& call, const Term& data, const auto& put) {
  const Term updates = call.tensor(2);
  const std::optional<ReduceOp> fold = fold_of(call, data->dtype());
  if (call.text("reduction", "none") != "mean") return put(data, updates, fold);
  if (data->dtype() == DType::Bool) fail<FormatError>("expected numbers to take the mean of, found bool");
  const auto sum = [&](Value into, Value terms) { return data.with(put(into, terms, fold)); };
  const auto ones = [&](const Term& like) {
    return call.builder.full(like->shape(), int64_t{1}, DType::Int64);
  };
  const Term count = sum(ones(data), ones(updates));
  // In a type in which the sum does not overflow before it is divided.
  const DType wide = is_float(data->dtype()) ? DType::Float64 : DType::Int64;
  if (is_float(wide)) return (sum(data.to(wide), updates.to(wide)) / count.to(wide)).to(data->dtype());
  const auto halves = [&](const auto& half) { return sum(half(data.to(wide)), half(updates.to(wide))); };
  const Term high = halves([](const Term& x) { return x.map(MapOp::ShiftRight, 32); });
  const Term low = halves([](const Term& x) { return x & x.like(0xFFFFFFFF); });
  return (floor_divide(high, count) * 0x1p32 + (floor_remainder(high, count) * 0x1p32 + low) / count)
      .to(data->dtype());
}

Value scatter_elements(Call& call) {
  const Value data = call.tensor(0);
  const int axis = call.axis("axis", data->rank(), 0);
  expect_shape(call.tensor(2), "updates", call.tensor(1)->shape());
  const Value indices = from_front(call.builder, call.tensor(1), data->size(axis));
  return scattered(call, call.tensor(0), [&](Value into, Value updates, std::optional<ReduceOp> fold) {
    return scatter_along(call.builder, into, axis, indices, updates, fold);
  });
}

Value scatter_nd(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value tuples = call.tensor(1);
  const int64_t depth = tuples->rank() == 0 ? -1 : call.fixed(tuples->size(-1));
  if (depth < 0 || depth > call.tensor(0)->rank()) {
    fail<FormatError>("expected indices whose last size is at most {}, found {}", call.tensor(0)->rank(),
                      to_string(tuples->shape()));
  }
  // An extra first axis gives even an empty tuple something to index.
  const Value data = unsqueeze(builder, call.tensor(0), 0);
  Shape shape(tuples->shape().begin(), tuples->shape().end() - 1);
  std::vector<Value> indices{builder.full(shape, int64_t{0}, DType::Int64)};
  for (int axis = 0; axis < depth; ++axis)
    indices.push_back(from_front(builder, builder.reshape(builder.slice(tuples, -1, axis, 1), shape),
                                 data->size(axis + 1)));
  shape.insert(shape.end(), data->shape().begin() + depth + 1, data->shape().end());
  expect_shape(call.tensor(2), "updates", shape);
  const auto put = [&](Value into, Value updates, std::optional<ReduceOp> fold) {
    return builder.scatter(into, updates, indices, fold);
  };
  return drop_axes(builder, scattered(call, {builder, data}, put), {0});
}

Value tensor_scatter(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value cache = call.tensor(0);
  const Value update = call.tensor(1);
  const int axis = call.axis("axis", cache->rank(), -2);
  if (axis == 0) fail<FormatError>("axis: expected one after the batch's, found 0");
  Shape shape = cache->shape();
  if (update->rank() == cache->rank()) shape[axis] = update->size(axis);
  expect_shape(call.tensor(1), "update", shape);
  shape.resize(axis + 1);

  std::vector<Value> indices;
  for (int other = 0; other <= axis; ++other) indices.push_back(builder.iota(shape, other));
  Term position(builder, indices.back());
  if (call.has(2)) {
    expect_shape(call.tensor(2), "write_indices", {shape[0]});
    Shape column(shape.size(), 1);
    column[0] = shape[0];
    position = position + position.with(builder.reshape(call.tensor(2), column)).to(DType::Int64);
  }
  const std::string mode = call.text("mode", "linear");
  if (mode != "linear" && mode != "circular")
    fail<FormatError>("mode: expected linear or circular, found '{}'", mode);
  indices.back() = mode == "linear"
                       ? position
                       : floor_remainder(position, position.with(builder.size_value(cache->size(axis))));
  return builder.scatter(cache, update, indices);
}

constexpr Lowering table[] = {
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
};

}  // namespace

std::span<const Lowering> scatter_lowerings() { return table; }

}  // namespace roost::onnx
