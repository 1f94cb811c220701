#include "passes/precision.h"

#include <algorithm>

#include "passes/checks.h"
#include "passes/join_products.h"
#include "passes/simplify.h"

namespace roost::testing {
namespace {

using enum DType;

template <Precision Target>
Graph at(const Graph& graph) {
  return simplify(apply_precision(simplify(join_products(simplify(graph))), Target));
}

class ApplyPrecision : public PassTest {
 protected:
  /// Embeds tokens, attends once and projects back through the same table.
  Value tied_layer(DType dtype) {
    const Value table = weight({5, 4}, dtype);
    const Value x = b.norm(b.gather(table, {input({2, 3}, Int64)}), nullptr, nullptr, {1e-5, true});
    const auto heads = [&] { return b.reshape(linear(x, 4), {2, 3, 2, 2}); };
    const Value attended = b.attention(heads(), heads(), heads(), weight({3, 3}, dtype), {0.125});
    const Value sum = b.map(MapOp::Add, {x, linear(b.reshape(attended, {2, 3, 4}), 4)});
    return b.matmul(sum, b.swap_axes(table, 0, 1));
  }

  std::vector<Value> readers(Value x) const {
    std::vector<Value> found;
    for (const auto& node : after.nodes) {
      if (std::ranges::count(node->inputs, x) > 0) found.push_back(node.get());
    }
    return found;
  }
};

TEST_F(ApplyPrecision, NarrowsWhatIsMultipliedOnce) {
  run(at<Precision::Float16>, {tied_layer(Float32)}, 2e-2);
  for (const Value product : all<op::MatMul>()) {
    EXPECT_EQ(product->inputs[0]->dtype(), Float16);
    EXPECT_EQ(product->dtype(), Float32);
  }
  for (const Value x : {all<op::Norm>().at(0), all<op::MatMul>().at(0), all<op::Weight>().at(0)}) {
    ASSERT_EQ(readers(x).size(), 1) << to_string(*x);
    EXPECT_EQ(readers(x)[0]->dtype(), Float16);
  }
  EXPECT_EQ(all<op::Gather>().at(0)->dtype(), Float16);
  EXPECT_EQ(all<op::Attention>().at(0)->dtype(), Float16);
  // Four matrices and the table; the norm there and back; the joined projection; the last product's operand.
  EXPECT_EQ(count(MapOp::Cast), 10);
}

TEST_F(ApplyPrecision, LeavesMasksAndOtherArithmeticWide) {
  const Value x = input({1, 3, 1, 2});
  const Value mask = b.map(MapOp::Mul, weight({3, 3}), 1e6);
  const Value large = b.map(MapOp::Mul, input({4}), 1e6);
  run(at<Precision::Float16>, {b.attention(x, x, x, mask, {1}), b.norm(large, nullptr, nullptr, {0, true})},
      1e-3);
  EXPECT_EQ(count(MapOp::Cast), 2);
}

TEST_F(ApplyPrecision, KeepsRotaryAnglesExact) {
  const Value positions = b.cast(b.add(op::Iota{{1, 4}, 5001, {0, 1}}), Float32);
  run(at<Precision::BFloat16>, {b.map(MapOp::Cos, {b.matmul(input({3, 1}), positions)})});
  EXPECT_EQ(all<op::MatMul>().at(0)->inputs[0]->dtype(), Float32);
}

TEST_F(ApplyPrecision, NeverNarrowsFloat64) {
  run(at<Precision::BFloat16>, {tied_layer(Float64)}, 1e-12);
  EXPECT_EQ(count(MapOp::Cast), 0);
}

TEST_F(ApplyPrecision, WidensAHalfModel) {
  EXPECT_EQ(run(at<Precision::TensorFloat32>, {tied_layer(Float16)}, 1e-3)->dtype(), Float16);
  EXPECT_EQ(all<op::Norm>().at(0)->dtype(), Float32);
  EXPECT_TRUE(all<op::Attention>().at(0)->as<op::Attention>()->tf32);
  for (const Value product : all<op::MatMul>())
    EXPECT_TRUE(product->op == Operator(op::MatMul{Float32, true}));
}

TEST_F(ApplyPrecision, KeepsTheModelsTypesByDefault) {
  run(at<Precision::Model>, {tied_layer(Float32)});
  EXPECT_EQ(count(MapOp::Cast), 0);
}

}  // namespace
}  // namespace roost::testing
