#include <algorithm>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;

struct Axis {
  Size extent;
  int64_t size = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 1;
  int64_t after = 1;
};

struct Problem {
  std::string label;
  Size batch;
  std::vector<Axis> axes;
  int64_t channels;
  int64_t outputs;
  int64_t groups = 1;
};

op::Conv conv_of(const Problem& problem, DType result) {
  op::Conv conv{{}, problem.groups, result};
  for (const Axis& axis : problem.axes) {
    const Size room = axis.extent + axis.before + axis.after - (axis.size - 1) * axis.dilation - 1;
    conv.window.push_back(
        {axis.size, axis.stride, axis.dilation, axis.before, floor_div(room, axis.stride) + 1});
  }
  return conv;
}

Shape image_of(const Problem& problem) {
  Shape shape{problem.batch};
  for (const Axis& axis : problem.axes) shape.push_back(axis.extent);
  shape.emplace_back(problem.channels);
  return shape;
}

Shape filter_of(const Problem& problem) {
  Shape shape;
  for (const Axis& axis : problem.axes) shape.emplace_back(axis.size);
  shape.insert(shape.end(), {problem.channels / problem.groups, problem.outputs});
  return shape;
}

/// Winograd's transforms magnify Float32's rounding errors.
Tolerance for_convolution(DType dtype) {
  return {std::max(for_sums(dtype).relative, dtype == f32 ? 3e-5 : 0)};
}

const std::vector<Problem> problems = {
    {"plain", 2, {{9}, {14}}, 48, 36},
    {"deep", 1, {{5}, {6}}, 144, 72},
    {"uneven", 3, {{7, 2, 3, 1, 0, 2}, {11, 3, 2, 2, 3, 0}}, 8, 19},
    {"cropped", 1, {{9, 2, 1, 1, -1, -2}, {8, 3, 1, 1, -2, 1}}, 16, 8},
    {"strided pointwise", 2, {{7, 1, 2, 1, 0, 0}, {8, 1, 2, 1, 0, 0}}, 24, 16},
    {"three channels", 2, {{12, 7, 2, 1, 3, 3}, {13, 7, 2, 1, 3, 3}}, 3, 16},
    {"odd channels", 1, {{4}, {5}}, 13, 5},
    {"patches", 2, {{8, 4, 4, 1, 0, 0}, {9, 4, 4, 1, 0, 0}}, 3, 24},
    {"line", 3, {{50, 5, 2, 1, 2, 2}}, 16, 12},
    {"volume", 1, {{3}, {4, 2}, {5, 3, 2}}, 4, 6},
    {"groups", 1, {{4}, {5}}, 8, 128, 2},
    {"depthwise", 2, {{6}, {15}}, 68, 68, 68},
    {"wide depthwise", 1, {{7, 5, 2, 1, 2, 1}, {19, 4, 2, 2, 1, 3}}, 19, 19, 19},
};

TEST_P(Conformance, Convolutions) {
  for (const DType dtype : {f32, DType::Float16}) {
    for (const Problem& problem : problems) {
      const Value y =
          b.add(conv_of(problem, dtype), {input(dtype, image_of(problem)), weight(dtype, filter_of(problem)),
                                          weight(dtype, {problem.outputs})});
      expect(problem.label, y, for_convolution(dtype));
    }
  }
  check();
}

TEST_P(Conformance, ConvolutionsInOtherTypes) {
  const Problem problem{"", 1, {{4}, {5}}, 8, 6};
  for (const DType dtype : {DType::BFloat16, DType::Float64, DType::Int32}) {
    const Value y = b.add(conv_of(problem, dtype), {input(dtype, image_of(problem), {-99, 99}),
                                                    input(dtype, filter_of(problem), {-99, 99})});
    expect(std::string(to_string(dtype)), y, for_convolution(dtype));
  }
  check();
}

TEST_P(Conformance, DynamicConvolutionsWithEpilogues) {
  const Size batch = b.symbol("batch", {0, 2, 8});
  const Size height = b.symbol("height", {1, 9, 64});
  const Size width = b.symbol("width", {1, 9, 64});
  const Value x = input(f32, {batch, height, width, 32});
  for (const int64_t groups : {1, 32}) {
    const Problem problem{"", batch, {{height}, {width}}, 32, 32, groups};
    const auto scaled = [&](const Problem& which) {
      const Value sums = b.add(conv_of(which, f32), {x, weight(f32, filter_of(which))});
      return b.map(MapOp::Add, {b.map(MapOp::Mul, {sums, weight(f32, {32})}), weight(f32, {32})});
    };
    const Tolerance tolerance{for_convolution(f32).relative, 4};
    expect("residual", b.map(MapOp::Max, b.map(MapOp::Add, {scaled(problem), x}), 0.0), tolerance);
    expect("sigmoid", b.map(MapOp::Sigmoid, {scaled(problem)}), tolerance);
    const Problem strided{"", batch, {{height, 3, 2}, {width, 3, 2}}, 32, 32, groups};
    expect("clamped", b.map(MapOp::Min, b.map(MapOp::Max, scaled(strided), 0.0), 6.0), tolerance);
  }
  check({{2, 9, 9}, {1, 1, 1}, {0, 4, 4}, {1, 30, 34}, {3, 2, 7}});
}

}  // namespace
}  // namespace roost::testing
