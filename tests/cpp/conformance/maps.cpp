#include <cmath>
#include <limits>
#include <utility>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

using enum MapOp;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

const std::vector<Scalar> special_floats = {
    0.0,  -0.0, 1.0,   -1.0, 0.5,    -0.5,  1.5,    2.5,       -2.5, 3.0,   -3.0, 1e-30,    -1e-30,    1e-40,
    1e-4, 30.0, -30.0, 88.5, -100.0, 200.0, -200.0, 8388609.0, 1e30, -1e30, 3e38, infinity, -infinity, nan};

std::vector<Scalar> special_integers() {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  std::vector<Scalar> values;
  for (const int64_t value :
       Extents{0, 1, 2, 3, 7, 31, 63, 64, 127, 255, 32767, 2147483647, (1LL << 53) + 1, most}) {
    values.insert(values.end(), {value, -value - 1});
  }
  return values;
}

/// Within eight units in the last place of the arithmetic type, or of its smallest normal number.
Tolerance for_function(MapOp op, DType dtype) {
  const double relative = epsilon(dtype) + 7 * epsilon(arithmetic_type(dtype));
  // For a negative operand these are a difference of two numbers near a half.
  if (op == Gelu || op == GeluTanh) return {relative, 0.5};
  if (dtype == DType::Float16) return {relative, 0x1p-14};
  // A sigmoid may underflow to zero as soon as its result is subnormal.
  const double smallest = dtype == DType::Float64 ? 0x1p-1022 : 0x1p-126;
  return {relative, op == Sigmoid ? smallest / relative : smallest};
}

TEST_P(Conformance, UnaryFloatOperations) {
  for (const DType dtype : float_dtypes) {
    const Value x = b.concat({given(dtype, special_floats), input(dtype, {200}), input(dtype, {400}, {-7, 7}),
                              input(dtype, {100}, {-80, 80})},
                             0);
    for (const MapOp op : {Neg, Abs, Floor, Ceil, Trunc, Round, IsNan}) expect(to_string(op), b.map(op, {x}));
    for (const MapOp op : {Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh,
                           Tanh, Erf, Sigmoid, Gelu, GeluTanh}) {
      expect(to_string(op), b.map(op, {x}), for_function(op, dtype));
    }
  }
  check();
}

TEST_P(Conformance, BinaryFloatOperations) {
  const int64_t count = std::ssize(special_floats);
  for (const DType dtype : float_dtypes) {
    const Value x = given(dtype, special_floats, Extents{count, 1});
    const Value y = b.concat({given(dtype, special_floats), input(dtype, {9}, {-4, 4})}, 0);
    for (const MapOp op : {Rem, Min, Max, Eq, Ne, Lt, Le}) expect(to_string(op), b.map(op, {x, y}));
    for (const MapOp op : {Add, Sub, Mul, Div, Pow, Atan2}) {
      expect(to_string(op), b.map(op, {x, y}), for_function(op, dtype));
    }
  }
  check();
}

TEST_P(Conformance, IntegerOperations) {
  const std::vector<Scalar> values = special_integers();
  for (const DType dtype : every_dtype) {
    if (!is_integer(dtype)) continue;
    const Value x = given(dtype, values, Extents{std::ssize(values), 1});
    const Value y = given(dtype, values);
    for (const MapOp op : {Neg, Abs, Not}) expect(to_string(op), b.map(op, {x}));
    for (const MapOp op :
         {Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight, Eq, Ne, Lt, Le}) {
      expect(to_string(op), b.map(op, {x, y}));
    }
    expect("wraps between steps", b.map(Div, b.map(Add, {x, y}), int64_t{2}));
  }
  check();
}

TEST_P(Conformance, BoolOperationsAndWhere) {
  const Value x = input(DType::Bool, {5, 37}, {0, 1});
  const Value y = input(DType::Bool, {37}, {0, 1});
  expect("not", b.map(Not, {x}));
  for (const MapOp op : {Min, Max, And, Or, Xor, Eq, Ne, Lt, Le}) expect(to_string(op), b.map(op, {x, y}));
  for (const DType dtype : every_dtype) {
    expect("where", b.map(Where, {x, input(dtype, {5, 37}, {0, 9}), input(dtype, {5, 1}, {0, 1})}));
  }
  check();
}

TEST_P(Conformance, CastsBetweenAllTypes) {
  for (const DType from : every_dtype) {
    // Quarters convert exactly between floats, and all of these fit every integer type.
    std::vector<Scalar> values = {0.0, 0.25, 0.75, 1.0, 1.5, 2.5, 100.75, 127.0};
    if (is_integer(from))
      values = {int64_t{0}, int64_t{1}, int64_t{-1}, int64_t{256}, int64_t{-129}, int64_t{70001}};
    const Value x = given(from, values);
    for (const DType to : every_dtype) expect("from " + to_string(from), b.cast(x, to));
  }
  for (const DType from : float_dtypes) {
    expect("toward zero", b.cast(input(from, {50}, {-100, 100}), DType::Int32));
    expect("to bool", b.cast(given(from, special_floats), DType::Bool));
    for (const DType to : float_dtypes) expect("special", b.cast(given(from, special_floats), to));
  }
  expect("large", b.cast(given(DType::Int64, special_integers()), DType::Float64));
  check();
}

TEST_P(Conformance, SixteenBitFloatsRoundToNearestEven) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    std::vector<Scalar> values = {65504.0, 65519.0, 65520.0, 3.39e38, 3.4e38};
    // Quarter steps between neighbours, so that every second one is a tie; then the same among subnormals.
    for (int step = 0; step < 20; ++step) {
      values.insert(values.end(),
                    {1 + step * epsilon(dtype) / 4, -2 + step * epsilon(dtype) / 4, step * 0x1p-26});
    }
    const Value x = b.concat({given(DType::Float32, values), input(DType::Float32, {500})}, 0);
    expect("stored", b.cast(x, dtype));
    expect("there and back", b.map(Sub, {b.cast(b.cast(x, dtype), DType::Float32), x}));
  }
  check();
}

TEST_P(Conformance, WideTypesAreComputedAsSuch) {
  expect("int64", b.map(Add, given(DType::Int64, {int64_t{1}, (int64_t{1} << 53) + 1}), int64_t{1} << 40));
  const Value x = given(DType::Float64, {1.0});
  expect("float64", b.map(Sub, {b.map(Add, x, 0x1p-40), x}));
  check();
}

TEST_P(Conformance, ChainsOverAnyShape) {
  for (const Shape& shape :
       std::vector<Shape>{{}, {1}, {17}, {4096}, {70001}, {3001, 3}, {3, 2500}, {50, 2, 3}, {4, 5, 6, 64}}) {
    Shape per_row = shape;
    Shape per_column;
    if (!shape.empty()) per_column.push_back(std::exchange(per_row.back(), 1));
    const Value x = input(DType::Float32, shape);
    const Value scaled = b.map(Mul, {x, b.map(Exp, {input(DType::Float32, per_row)})});
    const Value shifted = b.map(Add, {scaled, b.map(Tanh, {weight(DType::Float32, per_column)})});
    expect("chain", b.map(Add, {b.map(Max, shifted, 0.0), x}), for_sums(DType::Float32));
  }
  check();
}

}  // namespace
}  // namespace roost::testing
