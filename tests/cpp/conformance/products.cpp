#include <limits>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;

struct Problem {
  int64_t m;
  int64_t k;
  int64_t n;
};

const std::vector<Problem> problems = {{1, 1, 1},    {1, 64, 48},  {2, 7, 3},    {5, 33, 17},   {7, 130, 1},
                                       {16, 64, 64}, {24, 72, 40}, {13, 8, 264}, {150, 24, 35}, {3, 800, 24}};

TEST_P(Conformance, ProductsWithWeights) {
  for (const DType dtype : float_dtypes) {
    for (const auto [m, k, n] : problems) {
      const Value x = input(dtype, {m, k});
      const Value matrix = b.swap_axes(weight(dtype, {n, k}), 0, 1);
      expect("linear", b.matmul(x, matrix, weight(dtype, {n})), for_sums(dtype));
      expect("plain", b.matmul(input(dtype, {m, k}), weight(dtype, {k, n})), for_sums(dtype));
    }
  }
  check();
}

TEST_P(Conformance, ProductsOfActivations) {
  for (const DType dtype : float_dtypes) {
    for (const auto [m, k, n] : problems) {
      expect("plain", b.matmul(input(dtype, {m, k}), input(dtype, {k, n})), for_sums(dtype));
      const Value left = b.swap_axes(input(dtype, {k, m}), 0, 1);
      const Value right = b.swap_axes(input(dtype, {n, k}), 0, 1);
      expect("transposed", b.matmul(left, right, input(dtype, {n})), for_sums(dtype));
    }
  }
  check();
}

TEST_P(Conformance, BatchedAndStridedProducts) {
  for (const DType dtype : {DType::Float16, f32}) {
    const auto product = [&](const char* label, Value left, Value right) {
      expect(label, b.matmul(left, right), for_sums(dtype));
    };
    product("batched", input(dtype, {2, 3, 9, 16}), input(dtype, {2, 3, 16, 24}));
    product("broadcast", input(dtype, {4, 1, 5, 7}), input(dtype, {3, 7, 19}));
    product("shared weight", input(dtype, {2, 3, 5, 32}), weight(dtype, {32, 40}));
    product("batched weight", input(dtype, {3, 5, 8}), weight(dtype, {3, 8, 16}));
    product("weight on the left", weight(dtype, {10, 16}), input(dtype, {2, 16, 21}));
    product("heads", b.swap_axes(input(dtype, {2, 9, 3, 8}), 1, 2),
            b.transpose(input(dtype, {2, 11, 3, 8}), {0, 2, 3, 1}));
    product("many small", input(dtype, {300, 2, 3}), input(dtype, {300, 3, 2}));
    product("vectors", input(dtype, {100}, {0, 1}), input(dtype, {100}, {0, 1}));
    product("matrix by vector", input(dtype, {70, 45}), input(dtype, {45}));
    const Value x = input(dtype, {20, 60});
    product("sliced", b.slice(x, 1, 3, 20), b.slice(x, 1, 5, 17, 3));
    product("reversed", b.slice(x, 1, 19, 20, -1), b.slice(x, 0, 19, 20, -1));
    product("stretched", b.broadcast(input(dtype, {6, 1}), {6, 20}), x);
  }
  check();
}

TEST_P(Conformance, ProductsWithEpilogues) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, f32}) {
    // The product may be rounded to its type before the operations that follow it.
    const Tolerance tolerance{2 * for_sums(dtype).relative};
    for (const auto [m, k, n] : {Problem{32, 64, 160}, Problem{19, 21, 45}}) {
      const auto linear = [&, m = m, k = k, n = n] {
        return b.matmul(input(dtype, {2, m, k}), weight(dtype, {k, n}, {-0.3, 0.3}), weight(dtype, {n}));
      };
      expect("gelu", b.map(MapOp::Gelu, {linear()}), tolerance);
      expect("residual", b.map(MapOp::Add, {linear(), input(dtype, {2, m, n})}), tolerance);
      expect("scaled rows", b.map(MapOp::Mul, {linear(), input(dtype, {m, 1})}), tolerance);
      expect("transposed addend", b.map(MapOp::Add, {linear(), b.swap_axes(input(dtype, {n, m}), 0, 1)}),
             tolerance);
      expect("masked",
             b.map(MapOp::Where, {b.map(MapOp::Le, {b.iota({m, n}, 1), b.iota({m, n}, 0)}), linear(),
                                  b.constant(0.0, dtype)}),
             tolerance);
      expect("widened", b.cast(linear(), DType::Float64), tolerance);
    }
  }
  check();
}

TEST_P(Conformance, ProductsThatShareAnInput) {
  const Value x = input(f32, {2, 9, 48});
  for (const int64_t n : {48, 16, 21}) {
    expect("part", b.matmul(x, b.swap_axes(weight(f32, {n, 48}), 0, 1), weight(f32, {n})), for_sums(f32));
  }
  check();
}

TEST_P(Conformance, LargeProduct) {
  expect("linear", b.matmul(input(f32, {160, 520}), weight(f32, {520, 200}), weight(f32, {200})),
         for_sums(f32));
  check();
}

TEST_P(Conformance, IntegerProducts) {
  for (const DType dtype : {DType::Int32, DType::Int64}) {
    expect("wrapping", b.matmul(input(dtype, {2, 5, 33}, {-1e6, 1e6}), weight(dtype, {33, 9}, {-1e6, 1e6})));
  }
  check();
}

TEST_P(Conformance, NonFiniteOperandsStayInTheirRows) {
  std::vector<Scalar> values(4 * 9, 1.0);
  values[3] = std::numeric_limits<double>::quiet_NaN();
  values[2 * 9 + 8] = std::numeric_limits<double>::infinity();
  for (const DType dtype : {DType::Float16, f32}) {
    expect("rows", b.matmul(given(dtype, values, Extents{4, 9}), weight(dtype, {9, 19})), for_sums(dtype));
  }
  check();
}

TEST_P(Conformance, EachPrecision) {
  const std::pair<Precision, DType> precisions[] = {{Precision::Float32, f32},
                                                    {Precision::TensorFloat32, DType::Float16},
                                                    {Precision::Float16, DType::Float16},
                                                    {Precision::BFloat16, DType::BFloat16}};
  for (const auto& [precision, rounding] : precisions) {
    start_over();
    options.precision = precision;
    // Both operands of each of two products are rounded, and so are the results.
    const Tolerance tolerance{rounding == f32 ? for_sums(f32).relative : 6 * epsilon(rounding)};
    for (const int64_t width : {64, 27}) {
      const Value x = input(f32, {2, 20, width});
      const Value hidden =
          b.map(MapOp::GeluTanh, {b.matmul(x, weight(f32, {width, 2 * width}, {-0.2, 0.2}))});
      const Value mixed =
          b.matmul(hidden, weight(f32, {2 * width, width}, {-0.2, 0.2}), weight(f32, {width}));
      expect("block", b.norm(b.map(MapOp::Add, {x, mixed}), nullptr, nullptr, {1e-5, true}), tolerance);
    }
    const Value q = input(f32, {1, 20, 2, 32});
    expect("attention", b.attention(q, input(f32, q->shape()), input(f32, q->shape()), nullptr, {0.2}),
           tolerance);
    check();
  }
}

}  // namespace
}  // namespace roost::testing
