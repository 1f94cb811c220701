#include "passes/simplify.h"

#include "ir/operator_table.h"
#include "passes/checks.h"
#include "roost/error.h"
#include "support/reference.h"

namespace roost::testing {
namespace {

using enum MapOp;
using enum DType;

class Simplify : public PassTest {
 protected:
  Value simplified(Value x) { return run(simplify, {x}); }
  Value integers(const Extents& shape, const std::vector<int64_t>& values) {
    return b.literal(Tensor::of(Int64, shape, std::vector<Scalar>(values.begin(), values.end())));
  }
};

TEST_F(Simplify, CancelsViews) {
  const Value heads = b.transpose(b.reshape(input({2, 3, 8}), {2, 3, 2, 4}), {0, 2, 1, 3});
  const Value flat = b.reshape(b.transpose(b.reshape(heads, {2, 2, 3, 2, 2}), {0, 2, 1, 3, 4}), {2, 3, 8});
  EXPECT_TRUE(simplified(flat)->is<op::Input>());
}

TEST_F(Simplify, PacksATransposedMatrixAtWidthOneWithoutMovingIt) {
  const Value first = b.swap_axes(weight({5, 3}), 0, 1);
  const Value joined = b.concat({first, b.swap_axes(weight({2, 3}), 0, 1)}, 1);
  const auto pack = [&](Value x) { return b.transpose(b.reshape(x, {3, x->size(1), 1}), {1, 0, 2}); };
  const Value packed = run(simplify, {pack(first), pack(joined)});
  ASSERT_TRUE(packed->is<op::Reshape>());
  EXPECT_TRUE(packed->inputs[0]->is<op::Weight>());
  EXPECT_TRUE(all<op::Transpose>().empty());
}

TEST_F(Simplify, MergesSlicesAndPicksPartsOfAConcat) {
  const Value joined = b.concat({input({3}), input({9})}, 0);
  const Value picked = simplified(b.slice(b.slice(b.slice(joined, 0, 4, 8), 0, 7, 4, -2), 0, 1, 2));
  EXPECT_TRUE(picked->op == Operator(op::Slice{0, 6, 2, -2}));
  EXPECT_TRUE(picked->inputs[0]->is<op::Input>());
}

TEST_F(Simplify, ComputesBeforeBroadcasting) {
  const Value result = simplified(b.map(Exp, {b.map(Mul, b.broadcast(input({1, 4}), {3, 5, 4}), 2.0)}));
  ASSERT_TRUE(result->is<op::Broadcast>());
  EXPECT_EQ(result->inputs[0]->shape(), Shape({1, 1, 4}));
}

TEST_F(Simplify, AppliesOnlyExactIdentities) {
  special_values = true;
  const Value x = input({32});
  const Value flag = input({32}, Bool);
  const Value same =
      run(simplify, {b.map(Sub, b.map(Mul, x, 1.0), 0.0), b.map(Mul, x, 0.0),
                     b.map(Div, {b.constant(1.0, Float32), b.map(Add, x, 0.0)}), b.map(Pow, x, 3.0),
                     b.map(And, {b.constant(true, Bool), flag}), b.map(Not, {b.map(Lt, x, 1.0)})});
  EXPECT_TRUE(same->is<op::Input>());
  EXPECT_EQ(count(Add), 1);
  EXPECT_EQ(count(Pow) + count(And), 0);
}

TEST_F(Simplify, FoldsConstantsWithWrapping) {
  const Value wide = b.map(Add, b.constant(INT64_MAX, Int64), int64_t{1});
  const Value narrow = b.map(Mul, b.constant(int64_t{100}, Int8), int64_t{2});
  EXPECT_EQ(uniform_value(run(simplify, {wide, narrow})), Scalar(INT64_MIN));
  EXPECT_EQ(uniform_value(after.outputs[1].value), Scalar(int64_t{-56}));
}

TEST_F(Simplify, CancelsOnlyCastsThatLoseNothing) {
  const Value kept = b.cast(b.cast(input({4}), Float16), Float32);
  const Value undone = b.cast(b.swap_axes(b.cast(input({2, 3}, Float16), Float32), 0, 1), Float16);
  EXPECT_TRUE(run(simplify, {undone, kept})->inputs[0]->is<op::Input>());
  EXPECT_EQ(count(Cast), 2);
}

TEST_F(Simplify, ViewsAndGathersReadTheNarrowCopy) {
  const Value x = input({4, 6});
  const Value table = b.cast(weight({5, 3}, Float16), Float32);
  run(simplify, {b.cast(b.slice(x, 1, 0, 3), Float16), b.cast(b.slice(x, 1, 3, 3), Float16),
                 b.gather(table, {input({2}, Int64)})});
  EXPECT_EQ(count(Cast), 2);
  for (const Value slice : all<op::Slice>()) EXPECT_EQ(slice->dtype(), Float16);
  EXPECT_EQ(all<op::Gather>().at(0)->dtype(), Float16);
}

TEST_F(Simplify, FindsClosedFormsOfLiterals) {
  run(simplify, {integers({2, 3}, {5, 7, 9, 4, 6, 8}), integers({3}, {4, 4, 4}),
                 integers({3, 3}, {7, 0, 0, 7, 7, 0, 7, 7, 7}), integers({2, 2}, {0, 1, 2, 4})});
  EXPECT_TRUE(after.outputs[0].value->op == Operator(op::Iota{{2, 3}, 5, {-1, 2}}));
  EXPECT_EQ(all<op::Literal>(), std::vector{after.outputs[3].value});
}

TEST_F(Simplify, TurnsPositionLookupsIntoSlices) {
  const Size length = b.symbol("length", {1, 3, 6});
  const Value x = input({length, 4});
  const Value positions = b.slice(integers({1, 6}, {0, 1, 2, 3, 4, 5}), 1, 0, length);
  const Value types = b.gather(integers({6}, {0, 0, 0, 0, 0, 0}), {positions});
  simplified(b.map(
      Add, {b.map(Add, {x, b.gather(weight({6, 4}), {positions})}), b.gather(weight({2, 4}), {types})}));
  EXPECT_TRUE(all<op::Gather>().empty());
  EXPECT_TRUE(all<op::Literal>().empty());
}

TEST_F(Simplify, KeepsAGatherThatMayFault) {
  const Size length = b.symbol("length", {1, 3, 7});
  input({length});
  b.output("y", b.gather(b.full({6}, 1.0, Float32), {b.iota({length}, 0)}));
  const Graph graph = simplify(std::move(b).finish());
  EXPECT_NO_THROW(evaluate(graph, {{"x0", Tensor::empty(Float32, {6})}}));
  EXPECT_THROW(evaluate(graph, {{"x0", Tensor::empty(Float32, {7})}}), InputError);
}

TEST_F(Simplify, SeesThatConsecutivePositionsAreOneSequence) {
  const Size length = b.symbol("length", {1, 3, 6});
  input({length});
  const Value positions = b.iota({1, length}, 1);
  const Value padded = b.concat({b.map(Sub, b.slice(positions, 1, 0, 1), int64_t{1}), positions}, 1);
  const Value steps = b.map(Sub, {b.slice(padded, 1, 1, length), b.slice(padded, 1, 0, length)});
  const Value sequence = b.scan(ReduceOp::Sum, b.cast(b.map(Ne, steps, int64_t{1}), Int64), 1);
  const Value batch = b.iota({1, 1}, 0);
  const Value same = b.map(
      Eq, {b.gather(sequence, {batch, b.iota({length, 1}, 0)}), b.gather(sequence, {batch, positions})});
  EXPECT_EQ(uniform_value(simplified(same)), Scalar(true));
}

TEST_F(Simplify, DecidesComparisonsOnlyWhereAllSizesAgree) {
  const Size length = b.symbol("length", {1, 3, 6});
  input({length});
  const Value positions = b.iota({length}, 0);
  run(simplify, {b.map(Lt, {positions, b.size_value(length)}), b.map(Lt, positions, int64_t{6}),
                 b.map(Lt, positions, int64_t{5})});
  EXPECT_EQ(count(Lt), 1);
}

TEST_F(Simplify, HandlesVeryLongChainsOfViews) {
  Value x = input({2, 3});
  for (int i = 0; i < 5000; ++i) x = b.reshape(b.swap_axes(x, 0, 1), {2, 3});
  b.output("y", b.cast(x, Float16));
  EXPECT_EQ(simplify(std::move(b).finish()).outputs[0].value->dtype(), Float16);
}

}  // namespace
}  // namespace roost::testing
