#include "passes/recognize.h"

#include <limits>

#include "passes/checks.h"
#include "passes/simplify.h"

namespace roost::testing {
namespace {

using enum MapOp;
using enum DType;

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
constexpr double lowest = std::numeric_limits<float>::lowest();

Graph recognize(const Graph& graph) { return simplify(recognize_patterns(simplify(graph))); }

class Recognize : public PassTest {
 protected:
  Value recognized(Value x, double tolerance = 1e-6) { return run(recognize, {x}, tolerance); }
  Value mean_square(Value x) { return b.mean(b.map(Pow, x, 2.0), {-1}); }
  Value tanh_gelu(Value x, double cubic) {
    const Value inner = b.map(Add, {x, b.map(Mul, b.map(Pow, x, 3.0), cubic)});
    return b.map(Mul,
                 {b.map(Mul, x, 0.5), b.map(Add, b.map(Tanh, {b.map(Mul, inner, 0.7978845608028654)}), 1.0)});
  }
};

TEST_F(Recognize, GeluInAnyGrouping) {
  const Value x = b.map(Add, {input({9}), input({9})});
  const Value erf = b.map(Erf, {b.map(Div, x, 1.4142135381698608)});
  const Value half = b.map(Div, x, 2.0);
  run(recognize, {b.map(Mul, b.map(Mul, {x, b.map(Add, erf, 1.0)}), 0.5),
                  b.map(Add, {b.map(Mul, {erf, half}), half}), tanh_gelu(x, 0.044715)});
  EXPECT_TRUE(after.outputs[0].value->is(Gelu));
  EXPECT_EQ(after.outputs[1].value, after.outputs[0].value);
  EXPECT_TRUE(after.outputs[2].value->is(GeluTanh));
}

TEST_F(Recognize, NoGeluWithAnotherConstant) {
  EXPECT_TRUE(recognized(tanh_gelu(input({9}), 0.0447))->is(Mul));
}

TEST_F(Recognize, LayerNorm) {
  const Value x = input({b.symbol("rows", {1, 2, 3}), 6});
  const Value deviation = b.map(Sub, {x, b.mean(x, {-1})});
  const Value normal = b.map(Div, {deviation, b.map(Sqrt, {b.map(Add, mean_square(deviation), 0.25)})});
  const Value norm = recognized(b.map(Add, {b.map(Mul, {weight({6}), normal}), weight({6})}));
  EXPECT_TRUE(norm->op == Operator(op::Norm{0.25, true}));
  EXPECT_TRUE(all<op::Map>().empty());
}

TEST_F(Recognize, RmsNormBetweenCasts) {
  const Value x = b.cast(input({2, 3, 8}, Float16), Float32);
  const Value normal = b.map(Mul, {x, b.map(Rsqrt, {b.map(Add, mean_square(x), 0.25)})});
  recognized(b.map(Mul, {weight({8}, Float16), b.cast(normal, Float16)}), 1e-3);
  EXPECT_TRUE(all<op::Norm>().at(0)->op == Operator(op::Norm{0.25, false}));
  EXPECT_EQ(count(Mul), 0);
}

TEST_F(Recognize, NoNormOverAnotherAxisOrCount) {
  const Value x = input({4, 4});
  const Value squares = b.map(Mul, {x, x});
  const auto normalize = [&](Value spread) { return b.map(Mul, {x, b.map(Rsqrt, {spread})}); };
  run(recognize, {normalize(b.mean(squares, {0})), normalize(b.reshape(b.mean(squares, {1}), {1, 4})),
                  normalize(b.map(Div, b.reduce(ReduceOp::Sum, squares, {1}), 3.0))});
  EXPECT_TRUE(all<op::Norm>().empty());
}

TEST_F(Recognize, Softmax) {
  const Value x = input({3, 4, 2});
  const Value powers = b.map(Exp, {b.map(Sub, {x, b.reduce(ReduceOp::Max, x, {1})})});
  EXPECT_TRUE(recognized(b.map(Div, {powers, b.reduce(ReduceOp::Sum, powers, {1})}))->op ==
              Operator(op::Softmax{1}));
}

TEST_F(Recognize, BiasOfAProductThatNothingElseReads) {
  const Value x = input({2, 3, 4});
  const Value shared = linear(x, 5, false);
  run(recognize, {b.map(Add, {weight({5}), linear(x, 5, false)}), b.map(Add, {shared, weight({5})}), shared});
  EXPECT_EQ(after.outputs[0].value->inputs[0]->inputs.size(), 3);
  EXPECT_EQ(all<op::MatMul>().size(), 2);
  EXPECT_EQ(count(Add), 1);
}

class RecognizeAttention : public Recognize {
 protected:
  Value heads(int64_t count) { return b.swap_axes(input({batch, length, count, 3}), 1, 2); }
  Value scores() { return b.map(Div, b.matmul(heads(4), b.swap_axes(heads(4), 2, 3)), 2.0); }
  Value attend(Value scores) { return b.matmul(b.softmax(scores, -1), heads(4)); }
  Value causal(int64_t offset = 0) {
    return b.map(Le, {b.iota({length}, 0), b.map(Add, b.iota({length, 1}, 0), offset)});
  }
  Value padding() {
    const Value flags = b.cast(input({batch, length}, Int64), Bool);
    return b.gather(flags, {b.iota({batch, 1, 1, 1}, 0), b.iota({length}, 0)});
  }
  Value choose(Value keep, Value kept, double hidden) {
    return b.map(Where, {keep, kept, b.constant(hidden, Float32)});
  }
  Value penalty(Value keep, double hidden) { return choose(keep, b.constant(0.0, Float32), hidden); }
  Value fused(Value mask) {
    const Shape shape = {batch, length, 4, 3};
    return b.attention(input(shape), input(shape), input(shape), mask, {0.5});
  }

  /// The one Attention node that `x` becomes.
  const op::Attention& attention_of(Value x) {
    recognized(x);
    EXPECT_TRUE(all<op::MatMul>().empty());
    node = all<op::Attention>().at(0);
    return *node->as<op::Attention>();
  }
  void expect_padding_mask(DType dtype) {
    const Value mask = node->inputs.at(3);
    ASSERT_TRUE(mask->is<op::Broadcast>());
    EXPECT_EQ(mask->dtype(), dtype);
    EXPECT_EQ(mask->inputs[0]->shape(), Shape({batch, 1, 1, length}));
  }

  Size batch = b.symbol("batch", {1, 2, 3});
  Size length = b.symbol("length", {1, 2, 5});
  Value node = nullptr;
};

TEST_F(RecognizeAttention, DropsAMaskThatIsAllTrue) {
  EXPECT_FALSE(
      attention_of(fused(b.map(Le, {b.constant(int64_t{0}, Int64), b.iota({length, 1}, 0)}))).causal_offset);
  EXPECT_EQ(node->inputs.size(), 3);
}

TEST_F(RecognizeAttention, SplitsCausalityFromPadding) {
  EXPECT_EQ(attention_of(fused(b.map(And, {causal(), padding()}))).causal_offset, Size(0));
  expect_padding_mask(Bool);
  EXPECT_TRUE(all<op::Gather>().empty());
}

TEST_F(RecognizeAttention, KeepsAMaskThatLooksAhead) {
  EXPECT_FALSE(attention_of(fused(b.map(Not, {causal(-1)}))).causal_offset);
  EXPECT_EQ(node->inputs.size(), 4);
}

TEST_F(RecognizeAttention, KeepsNanForRowsThatArePlainlyMasked) {
  const Value hidden = b.map(Or, {b.map(Not, {causal(-1)}), b.map(Not, {padding()})});
  const Value masked = b.map(Where, {hidden, b.constant(minus_infinity, Float32), scores()});
  EXPECT_EQ(attention_of(attend(masked)), (op::Attention{0.5, Size(-1), false}));
  expect_padding_mask(Bool);
}

TEST_F(RecognizeAttention, WithScaledOperandsAndANanGuard) {
  const Value product = b.matmul(b.map(Mul, heads(4), 0.5), b.map(Mul, b.swap_axes(heads(4), 2, 3), 0.5));
  const Value weights = b.softmax(b.map(Add, {product, penalty(padding(), minus_infinity)}), -1);
  const Value guarded = b.map(Where, {b.map(IsNan, {weights}), b.constant(0.0, Float32), weights});
  EXPECT_EQ(attention_of(b.matmul(guarded, heads(4))), (op::Attention{0.25, std::nullopt, true}));
  expect_padding_mask(Bool);
  EXPECT_EQ(count(Mul), 0);
}

TEST_F(RecognizeAttention, TakesAFinitePenaltyAsCausalWhenEachRowKeepsAKey) {
  EXPECT_EQ(attention_of(attend(b.map(Add, {scores(), penalty(causal(), lowest)}))).causal_offset, Size(0));
  EXPECT_EQ(node->inputs.size(), 3);
}

TEST_F(RecognizeAttention, KeepsAFinitePenaltyThatMayCoverARow) {
  attention_of(attend(choose(padding(), scores(), lowest)));
  expect_padding_mask(Float32);
}

TEST_F(RecognizeAttention, SplitsCausalityFromAFinitePenaltyThatMayCoverARow) {
  const Value keep = b.map(And, {causal(), padding()});
  EXPECT_EQ(attention_of(attend(b.map(Add, {scores(), penalty(keep, lowest)}))),
            (op::Attention{0.5, Size(0), false, false, true}));
  expect_padding_mask(Bool);
}

TEST_F(RecognizeAttention, ScalesAMaskThatIsAddedFirst) {
  const Value masked = b.map(Add, {input({length, length}), choose(causal(), scores(), minus_infinity)});
  EXPECT_EQ(attention_of(attend(b.map(Mul, masked, 0.5))), (op::Attention{0.25, Size(0), false}));
}

TEST_F(RecognizeAttention, WithExpandedHeadsFlattenedIntoTheBatch) {
  const auto flat = [&](Value x) { return b.reshape(x, {batch * 4, length, 3}); };
  const auto expanded = [&] {
    return flat(b.broadcast(b.reshape(heads(2), {batch, 2, 1, length, 3}), {batch, 2, 2, length, 3}));
  };
  const Value product = b.matmul(flat(heads(4)), b.swap_axes(expanded(), 1, 2));
  attention_of(b.matmul(b.softmax(product, -1), expanded()));
  for (const int operand : {0, 1, 2}) EXPECT_TRUE(node->inputs[operand]->is<op::Input>()) << operand;
}

TEST_F(RecognizeAttention, LeavesWeightsThatAreAnOutput) {
  const Value weights = b.softmax(scores(), -1);
  run(recognize, {b.matmul(weights, heads(4)), weights});
  EXPECT_TRUE(all<op::Attention>().empty());
}

}  // namespace
}  // namespace roost::testing
