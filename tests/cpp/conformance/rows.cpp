#include <limits>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

using enum ReduceOp;

constexpr DType f32 = DType::Float32;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Operands whose products neither vanish nor overflow.
Interval factors(DType dtype) { return is_float(dtype) ? Interval{0.9, 1.1} : Interval{1, 3}; }

TEST_P(Conformance, ReductionsOverAnyAxes) {
  const Value x = input(f32, {5, 34, 3, 21});
  for (int subset = 1; subset < 16; ++subset) {
    std::vector<int> axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((subset >> axis & 1) != 0) axes.push_back(axis);
    }
    expect("sum", b.reduce(Sum, b.map(MapOp::Abs, {x}), axes), for_sums(f32));
    expect("max", b.reduce(Max, x, axes));
  }
  check();
}

TEST_P(Conformance, ReductionsAndScansOfEveryType) {
  for (const DType dtype : every_dtype) {
    const bool is_bool = dtype == DType::Bool;
    const Value x =
        is_bool ? b.map(MapOp::Lt, input(f32, {20, 77}), 0.98) : input(dtype, {6, 77}, factors(dtype));
    for (const ReduceOp op : {Sum, Product, Min, Max}) {
      if (is_bool && op != Min && op != Max) continue;
      const Value operand = is_bool && op == Max ? b.map(MapOp::Not, {x}) : x;
      expect("reduce " + to_string(op), b.reduce(op, operand, {1}), for_sums(dtype));
      expect("scan " + to_string(op), b.scan(op, operand, 1), for_sums(dtype));
    }
  }
  check();
}

TEST_P(Conformance, RowsOfAnyLength) {
  for (const Shape& shape :
       std::vector<Shape>{{9, 1}, {2000, 2}, {70, 7}, {40, 64}, {3, 1025}, {2, 5000}, {2100, 33}}) {
    const Value x = input(f32, shape, {0, 1});
    for (const int axis : {0, 1}) {
      expect("sum", b.reduce(Sum, x, {axis}), for_sums(f32));
      expect("running count", b.scan(Sum, b.cast(b.map(MapOp::Lt, x, 0.5), DType::Int64), axis));
      expect("softmax", b.softmax(x, axis), for_sums(f32));
    }
  }
  check();
}

TEST_P(Conformance, VeryLongRowsKeepTheirAccuracy) {
  const Value x =
      b.reshape(b.map(MapOp::Add, {input(f32, {500, 1}, {1, 2}), input(f32, {401})}), {500 * 401});
  expect("sum", b.reduce(Sum, x, {0}), for_sums(f32));
  expect("softmax", b.softmax(x, 0), for_sums(f32));
  expect("share of the running total", b.map(MapOp::Div, {b.scan(Sum, x, 0), b.reduce(Sum, x, {0})}),
         for_sums(f32));
  check();
}

TEST_P(Conformance, NanWinsWhereverItStands) {
  constexpr int64_t length = 75;
  std::vector<Scalar> values;
  for (int64_t i = 0; i < (length + 1) * length; ++i) {
    values.emplace_back(i / length == i % length ? nan : static_cast<double>(i % 11));
  }
  for (const DType dtype : {f32, DType::Float64}) {
    const Value x = given(dtype, values, Extents{length + 1, length});
    for (const ReduceOp op : {Sum, Min, Max}) {
      expect("reduce " + to_string(op), b.reduce(op, x, {1}));
      expect("scan " + to_string(op), b.scan(op, x, 1));
    }
    expect("softmax", b.softmax(x, 1), for_sums(dtype));
  }
  check();
}

TEST_P(Conformance, Norms) {
  for (const DType dtype : float_dtypes) {
    for (const int64_t length : {1, 5, 64, 768, 1501}) {
      const Value x = input(dtype, {2, 3, length}, {-2, 4});
      const Value scale = weight(dtype, {length});
      expect("layer", b.norm(x, scale, weight(dtype, {length}), {1e-5, true}), for_sums(dtype));
      expect("rms", b.norm(x, scale, nullptr, {1e-6, false}), for_sums(dtype));
    }
  }
  const Value sum = b.map(MapOp::Add, {input(f32, {19, 384}), input(f32, {19, 384})});
  expect("residual", sum, for_sums(f32));
  expect("after a residual", b.norm(sum, weight(f32, {384}), weight(f32, {384}), {1e-12, true}),
         for_sums(f32));
  expect("squares overflow float16",
         b.norm(given(DType::Float16, {400.0, -400.0, 400.0, -400.0}), nullptr, nullptr, {1e-5, true}));
  // The mean is rounded by up to 2^-14 here, but a mean of squares would lose the variance altogether.
  expect("far from zero", b.norm(input(f32, {3, 256}, {999, 1001}), nullptr, nullptr, {1e-5, true}),
         {0x1p-11});
  check();
}

TEST_P(Conformance, Softmaxes) {
  for (const DType dtype : float_dtypes) {
    const Value x = input(dtype, {4, 35, 19}, {-5, 5});
    for (const int axis : {0, 1, 2}) expect("softmax", b.softmax(x, axis), for_sums(dtype));
    const std::vector<Scalar> extremes = {1000.0,    1000.0,    -1000.0,   -infinity, 0.0, -infinity,
                                          -infinity, -infinity, -infinity, infinity,  1.0, 2.0};
    expect("extremes", b.softmax(given(dtype, extremes, Extents{4, 3}), 1), for_sums(dtype));
  }
  check();
}

}  // namespace
}  // namespace roost::testing
