#include <gmock/gmock.h>

#include <utility>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;
constexpr DType i64 = DType::Int64;

TEST_P(Conformance, TransposesOfEveryType) {
  for (const DType dtype : every_dtype) {
    expect("matrix", b.swap_axes(input(dtype, {37, 70}, {0, dtype == DType::Bool ? 1.0 : 100.0}), 0, 1));
  }
  expect("large", b.swap_axes(input(f32, {130, 257}), 0, 1));
  const Value x = input(f32, {3, 5, 7, 18});
  for (const std::vector<int>& order : {std::vector{0, 2, 1, 3}, {3, 2, 1, 0}, {0, 3, 1, 2}, {1, 2, 3, 0}}) {
    expect("four axes", b.transpose(x, order));
    expect("flattened", b.reshape(b.transpose(x, order), {3 * 5 * 7 * 18}));
    expect("regrouped", b.reshape(b.transpose(x, order), {9, 14, 15}));
  }
  expect("heads joined", b.reshape(b.swap_axes(input(f32, {2, 4, 9, 16}), 1, 2), {2, 9, 64}));
  check();
}

TEST_P(Conformance, SlicesAndBroadcasts) {
  const Value x = input(f32, {12, 100});
  expect("columns", b.slice(x, 1, 3, 50));
  expect("rows", b.slice(x, 0, 2, 5, 2));
  expect("stepped", b.slice(x, 1, 1, 33, 3));
  expect("reversed", b.slice(b.slice(x, 1, 99, 100, -1), 0, 11, 4, -3));
  expect("one column", b.slice(x, 1, 99, 1));
  expect("along rows", b.broadcast(b.slice(x, 1, 7, 1), {3, 12, 40}));
  expect("along columns", b.broadcast(b.slice(x, 0, 7, 1), {9, 100}));
  expect("repeated", b.reshape(b.broadcast(b.reshape(x, {12, 100, 1}), {12, 100, 3}), {12, 300}));
  expect("tiled", b.reshape(b.broadcast(x, {2, 12, 100}), {2400}));
  expect("same", x);
  check();
}

TEST_P(Conformance, ConcatAndPad) {
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<Value> parts;
    for (const int64_t length : {3, 0, 1, 20}) {
      Shape shape = {4, 5, 19};
      shape[axis] = length;
      parts.push_back(input(f32, shape));
    }
    expect("concat", b.concat(parts, axis));
    expect("read on", b.map(MapOp::Neg, {b.swap_axes(b.concat(parts, axis), 0, 2)}));
    expect("pad", b.pad(parts[0], axis, 2, 5, -7.0));
  }
  expect("long", b.concat({input(i64, {3000}, {0, 1e6}), input(i64, {2001}, {0, 1e6})}, 0));
  const Value x = input(DType::Float16, {2, 7, 3, 32});
  expect("halves swapped", b.concat({b.map(MapOp::Neg, {b.slice(x, 3, 16, 16)}), b.slice(x, 3, 0, 16)}, 3));
  check();
}

TEST_P(Conformance, GeneratedValues) {
  const Value zero = input(i64, {}, {0, 0});
  const Value rows = b.map(MapOp::Add, {b.iota({33, 47}, 0), zero});
  expect("rows", rows);
  expect("triangle", b.map(MapOp::Le, {b.iota({33, 47}, 1), rows}));
  expect("steps", b.add(op::Iota{{2, 3, 1500}, -5, {10000, -7, 2}}));
  expect("filled", b.full({3, 21}, 2.5, DType::BFloat16));
  const std::vector<Scalar> table = {1.5, -2.0, 4.0};
  expect("literal", b.map(MapOp::Mul, {b.literal(Tensor::of(f32, {3}, table)), input(f32, {5, 3})}),
         for_sums(f32));
  check();
}

TEST_P(Conformance, Gathers) {
  const Value ids = input(i64, {3, 11}, {0, 49});
  for (const DType dtype : {DType::Bool, DType::Int16, DType::Float16, f32, DType::Float64}) {
    expect("rows", b.gather(weight(dtype, {50, 24}, {0, 1}), {ids}));
    expect("elements", b.gather(input(dtype, {50}, {0, 1}), {ids}));
  }
  const Value table = input(f32, {50, 6, 1100});
  expect("long rows", b.gather(table, {input(DType::Int32, {2}, {0, 49})}));
  expect("two indices", b.gather(input(f32, {50, 6, 5}), {ids, input(DType::UInt8, {11}, {0, 5})}));
  expect("one index", b.gather(input(f32, {4, 9}), {input(i64, {}, {0, 3})}));
  expect("nested", b.gather(input(f32, {8, 5}), {b.gather(input(i64, {50}, {0, 7}), {ids})}));
  expect("transposed", b.swap_axes(b.gather(b.swap_axes(input(f32, {20, 50}), 0, 1), {ids}), 0, 2));
  expect("summed", b.reduce(ReduceOp::Sum, b.gather(input(f32, {50, 20}), {ids}), {1}), for_sums(f32));
  expect("normalised", b.norm(b.gather(input(f32, {50, 40}), {ids}), nullptr, nullptr, {1e-5, true}),
         for_sums(f32));
  check();
}

TEST_P(Conformance, IndexOutOfRangeIsAnErrorThatLeavesTheEngineUsable) {
  const Value rows = b.input("rows", i64, {40});
  const Value elements = b.input("elements", i64, {40});
  expect("rows", b.gather(weight(f32, {10, 32}), {rows}));
  expect("elements", b.gather(weight(f32, {10}), {elements}));
  const Engine engine = build();

  const auto ids_with = [](int64_t id) {
    std::vector<Scalar> ids(40, int64_t{3});
    ids[29] = id;
    return Tensor::of(i64, {40}, ids);
  };
  for (const char* name : {"rows", "elements"}) {
    for (const int64_t id : Extents{10, -1, (int64_t{1} << 32) + 2, int64_t{1} << 62}) {
      TensorMap inputs = {{"rows", ids_with(9)}, {"elements", ids_with(0)}};
      const Tensor good = std::exchange(inputs.at(name), ids_with(id));
      EXPECT_THAT([&] { engine.run(inputs); },
                  ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(std::to_string(id))));
      inputs.at(name) = good;
      check_call(engine, inputs);
    }
  }
}

}  // namespace
}  // namespace roost::testing
