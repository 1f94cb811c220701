#include "conformance/conformance.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;

TEST_P(Conformance, ZeroSizes) {
  const Value no_columns = input(f32, {3, 0});
  const Value no_rows = input(f32, {0, 5});
  expect("map", b.map(MapOp::Exp, {no_columns}));
  expect("softmax", b.softmax(no_columns, 1));
  expect("scan", b.scan(ReduceOp::Sum, no_rows, 0));
  for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max}) {
    expect("rows " + to_string(op), b.reduce(op, no_columns, {1}));
    expect("columns " + to_string(op), b.reduce(op, no_rows, {0}));
    expect("integers " + to_string(op), b.reduce(op, input(DType::Int32, {2, 0}), {1}));
  }
  expect("no depth", b.matmul(no_columns, no_rows));
  expect("only the bias", b.matmul(no_columns, weight(f32, {0, 20}), weight(f32, {20})));
  expect("no rows", b.matmul(no_rows, weight(f32, {5, 4})));
  expect("no indices", b.gather(weight(f32, {5, 4}), {input(DType::Int64, {0})}));
  check();
}

TEST_P(Conformance, SizesThatAreSometimesZero) {
  const Size m = b.symbol("m", {0, 4, 40});
  const Size k = b.symbol("k", {0, 4, 40});
  const Value x = input(f32, {m, k});
  expect("sum", b.map(MapOp::Add, {b.reduce(ReduceOp::Sum, x, {1}), input(f32, {m, 1})}), for_sums(f32));
  expect("max", b.reduce(ReduceOp::Max, x, {0}));
  expect("softmax", b.softmax(x, 1), for_sums(f32));
  expect("product", b.matmul(x, input(f32, {k, 9}), weight(f32, {9})), for_sums(f32));
  expect("concat", b.concat({x, input(f32, {m, 2}), x}, 1));
  expect("flattened", b.reshape(b.swap_axes(x, 0, 1), {m * k}));
  const Value keys = input(f32, {1, k, 2, 8});
  expect("attention", b.attention(input(f32, {1, m, 2, 8}), keys, keys, nullptr, {0.5, std::nullopt, false}),
         for_sums(f32));
  check({{3, 0}, {0, 3}, {0, 0}, {40, 17}, {1, 1}});
}

TEST_P(Conformance, DynamicMovement) {
  const Size rows = b.symbol("rows", {1, 8, 70});
  const Size columns = b.symbol("columns", {2, 8, 3000});
  const Value x = input(f32, {rows, columns});
  expect("transposed", b.swap_axes(x, 0, 1));
  expect("last column", b.slice(x, 1, columns - 1, 1));
  expect("every other", b.slice(x, 1, 0, ceil_div(columns, 2), 2));
  expect("padded", b.pad(x, 1, rows, 1, 0.0));
  expect("positions", b.map(MapOp::Add, {b.iota({columns}, 0), b.size_value(rows)}));
  expect("prefix of a weight", b.slice(weight(f32, {70, 3}), 0, 0, rows));
  expect("gathered", b.gather(b.swap_axes(x, 0, 1), {input(DType::Int64, {5}, {0, 1})}));
  expect("mean", b.mean(b.map(MapOp::Abs, {x}), {0, 1}), for_sums(f32));
  check({{1, 2}, {8, 8}, {70, 33}, {2, 3000}, {8, 8}});
}

TEST_P(Conformance, DynamicTransformerLayer) {
  const Size batch = b.symbol("batch", {1, 2, 4});
  const Size length = b.symbol("length", {1, 16, 100});
  const auto linear = [&](Value x, int64_t outputs) {
    const Value matrix = weight(f32, {outputs, x->size(-1)}, {-0.2, 0.2});
    return b.matmul(x, b.swap_axes(matrix, 0, 1), weight(f32, {outputs}));
  };
  const auto norm = [&](Value x) { return b.norm(x, weight(f32, {32}), weight(f32, {32}), {1e-5, true}); };
  const Value x = norm(b.gather(weight(f32, {50, 32}), {input(DType::Int64, {batch, length}, {0, 49})}));
  const auto heads = [&] { return b.reshape(linear(x, 32), {batch, length, 2, 16}); };
  const Value mask = b.reshape(input(DType::Bool, {batch, length}, {0, 1}), {batch, 1, 1, length});
  const Value q = heads();
  const Value k = heads();
  const Value mixed = b.reshape(b.attention(q, k, heads(), mask, {0.25, 0}), {batch, length, 32});
  const Value attended = norm(b.map(MapOp::Add, {x, linear(mixed, 32)}));
  expect("logits", linear(b.map(MapOp::Gelu, {linear(attended, 64)}), 50), for_sums(f32));
  check({{1, 1}, {2, 16}, {4, 37}, {1, 100}});
}

}  // namespace
}  // namespace roost::testing
