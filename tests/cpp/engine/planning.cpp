// What the late passes make of a graph, as the report shows it.
#include <gtest/gtest.h>

#include "roost/roost.h"

namespace roost {
namespace {

class Planning : public ::testing::Test {
 protected:
  Value weight(const Extents& shape) {
    const std::string name = "w" + std::to_string(weights_.size());
    weights_[name] =
        Tensor::of(DType::Float32, shape,
                   std::vector<Scalar>(Tensor::view(nullptr, DType::Bool, shape).element_count(), 0.5));
    return b.weight(name, DType::Float32, {shape.begin(), shape.end()});
  }
  Value linear(Value x, int64_t columns) {
    return b.matmul(x, b.swap_axes(weight({columns, x->size(-1).constant()}), 0, 1), weight({columns}));
  }
  Value layer_norm(Value x) { return b.norm(x, weight({width}), weight({width}), {1e-5, true}); }

  Value transformer_layer(Value x) {
    const auto heads = [&] { return b.reshape(linear(x, width), {x->size(0), x->size(1), 2, width / 2}); };
    const Value mixed = b.reshape(b.attention(heads(), heads(), heads(), nullptr, {0.25}), x->shape());
    x = layer_norm(b.map(MapOp::Add, {x, linear(mixed, width)}));
    return layer_norm(b.map(MapOp::Add, {x, linear(b.map(MapOp::Gelu, {linear(x, 4 * width)}), width)}));
  }

  Report report_for(Value result, const CompileOptions& options = {}) {
    b.output("y", result);
    return compile(std::move(b).finish(), weights_, options).report();
  }

  static constexpr int64_t width = 32;
  GraphBuilder b;

 private:
  TensorMap weights_;
};

TEST_F(Planning, ATransformerLayerIsSevenKernelsAndLayersShareTheArena) {
  constexpr int64_t layers = 3;
  constexpr int64_t activation_bytes = 4 * 64 * width * 2;
  Value x =
      b.input("x", DType::Float32, {b.symbol("batch", {1, 4, 4}), b.symbol("length", {32, 64, 64}), width});
  for (int layer = 0; layer < layers; ++layer) x = transformer_layer(x);
  const Report report = report_for(x, {.precision = Precision::Float16, .arch = "sm_90"});
  // One more kernel narrows the input.
  EXPECT_EQ(report.kernel_count, 7 * layers + 1);
  // At the widest point: the norm's result, four times that after GELU, and the Float32 sum.
  EXPECT_LE(report.arena_bytes, 7 * activation_bytes);
}

TEST_F(Planning, MovementAndPointwiseNodesJoinTheRowKernelThatReadsThem) {
  const Value x = b.input("x", DType::Float32, {16, 8});
  const Value moved =
      b.concat({b.swap_axes(b.slice(x, 0, 1, 4, 2), 0, 1), b.map(MapOp::Neg, {b.slice(x, 0, 0, 8)})}, 1);
  const Report report = report_for(b.softmax(b.map(MapOp::Tanh, {moved}), -1));
  EXPECT_EQ(report.kernel_count, 1);
}

TEST_F(Planning, WorkOnWeightsAloneLeavesTheCall) {
  const Value x = b.input("x", DType::Float32, {8, width});
  const Value scale = b.softmax(b.matmul(weight({1, width}), weight({width, width})), -1);
  const Report report = report_for(b.map(MapOp::Mul, {x, scale}));
  EXPECT_EQ(report.kernel_count, 1);
  EXPECT_EQ(report.weight_bytes, width * 4);
}

TEST_F(Planning, ATiedWeightIsHeldOnceOnTheGpu) {
  const Value table = weight({128, width});
  const Value rows = b.gather(table, {b.input("ids", DType::Int64, {8})});
  const Report report = report_for(b.matmul(rows, b.swap_axes(table, 0, 1)),
                                   {.precision = Precision::Float16, .arch = "sm_90"});
  EXPECT_EQ(report.weight_bytes, 128 * width * 2);
}

TEST_F(Planning, ADeepChainIsCutIntoKernels) {
  Value x = b.input("x", DType::Float32, {4});
  for (int i = 0; i < 20'000; ++i) x = b.map(MapOp::Sin, {x});
  EXPECT_LT(report_for(x).kernel_count, 200);
}

}  // namespace
}  // namespace roost
