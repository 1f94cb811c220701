#include <gmock/gmock.h>

#include "ir/verify.h"
#include "roost/roost.h"

namespace roost {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(GraphBuilder, InfersShapesAndPrintsWhatTheOutputsNeed) {
  GraphBuilder b;
  const Value x = b.input("x", DType::Float32, {b.symbol("rows", {1, 4, 8}), 3});
  b.set_source("linear");
  const Value y = b.matmul(x, b.weight("w", DType::Float32, {3, 2}));
  b.map(MapOp::Exp, {x});
  b.output("y", y);
  EXPECT_EQ(to_string(std::move(b).finish()),
            "symbol rows in [1, 8]\n"
            "%0 = input(x) : float32[rows, 3] on target\n"
            "%1 = weight(w) : float32[3, 2] on target  # linear\n"
            "%2 = matmul %0, %1 : float32[rows, 2] on target  # linear\n"
            "output y = %2\n");
}

TEST(GraphBuilder, MakesEqualNodesOnceButKeepsTheTwoZerosApart) {
  GraphBuilder b;
  const Value x = b.input("x", DType::Float32, {2});
  EXPECT_EQ(b.map(MapOp::Add, x, 0.0), b.map(MapOp::Add, x, 0.0));
  EXPECT_NE(b.map(MapOp::Add, x, 0.0), b.map(MapOp::Add, x, -0.0));
}

TEST(GraphBuilder, NamesTheOperatorAndTheOperandsThatDoNotFit) {
  GraphBuilder b;
  const Value x = b.input("x", DType::Float32, {2, 3});
  const Value ids = b.input("ids", DType::Int64, {2, 3});
  b.set_source("aten.add");
  EXPECT_THAT(
      [&] {
        b.map(MapOp::Add, {x, ids});
      },
      ThrowsMessage<FormatError>(
          "aten.add: add of (float32[2, 3], int64[2, 3]): expected operands of one dtype"));
  EXPECT_THAT([&] { b.matmul(x, x); },
              ThrowsMessage<FormatError>(HasSubstr("inner sizes of [2, 3] and [2, 3]")));
  EXPECT_THROW(b.reshape(x, {7}), FormatError);
  EXPECT_THROW(b.slice(x, 1, 2, 2), FormatError);
  EXPECT_THROW(b.transpose(x, {0, 0}), FormatError);
  EXPECT_THROW(GraphBuilder().cast(x, DType::Bool), FormatError);
}

TEST(GraphBuilder, SizesThatMustAgreeAreCheckedOnEachCall) {
  GraphBuilder b;
  const Value x = b.input("x", DType::Float32, {b.symbol("n", {2, 4, 8})});
  b.output("sum", b.map(MapOp::Add, {x, b.input("y", DType::Float32, {b.symbol("m", {2, 4, 8})})}));
  const Engine engine = compile(std::move(b).finish(), {});
  const auto ones = [](int64_t count) {
    return Tensor::of(DType::Float32, {count}, std::vector<Scalar>(count, 1.0));
  };
  EXPECT_THAT(
      [&] {
        engine.run({{"x", ones(3)}, {"y", ones(4)}});
      },
      ThrowsMessage<InputError>(HasSubstr("n = 3, m = 4")));
  EXPECT_THAT(
      [&] {
        engine.run({{"x", ones(9)}, {"y", ones(9)}});
      },
      ThrowsMessage<InputError>(HasSubstr("from 2 to 8")));
  EXPECT_EQ(engine.run({{"x", ones(3)}, {"y", ones(3)}}).at("sum").at(2), Scalar(2.0));
}

TEST(Verifier, RejectsAWrongTypeAndAWrongOrder) {
  GraphBuilder b;
  b.output("y", b.map(MapOp::Exp, {b.input("x", DType::Float32, {2})}));
  Graph graph = std::move(b).finish();
  verify(graph);
  graph.nodes[1]->type.shape = {3};
  EXPECT_THAT([&] { verify(graph); }, ThrowsMessage<FormatError>(HasSubstr("expected the type float32[2]")));
  std::swap(graph.nodes[0], graph.nodes[1]);
  EXPECT_THAT([&] { verify(graph); }, ThrowsMessage<FormatError>(HasSubstr("out of order")));
}

}  // namespace
}  // namespace roost
