#include "passes/join_products.h"

#include "passes/checks.h"

namespace roost::testing {
namespace {

class JoinProducts : public PassTest {
 protected:
  Value viewed(Value x) { return b.swap_axes(x, 0, 1); }
};

TEST_F(JoinProducts, JoinsProjectionsWithAndWithoutBias) {
  const Value x = input({b.symbol("batch", {1, 2, 3}), 3, 4});
  run(join_products, {viewed(linear(x, 4)), viewed(linear(x, 2, false)), viewed(linear(x, 3))});
  ASSERT_EQ(all<op::MatMul>().size(), 1);
  EXPECT_EQ(all<op::MatMul>()[0]->size(-1), 9);
}

TEST_F(JoinProducts, LeavesProductsThatHaveEpilogues) {
  const Value x = input({3, 4});
  run(join_products, {b.map(MapOp::Mul, {b.map(MapOp::Gelu, {linear(x, 4)}), linear(x, 4)}), linear(x, 2)});
  EXPECT_EQ(all<op::MatMul>().size(), 3);
}

TEST_F(JoinProducts, LeavesAProductThatDependsOnItsSibling) {
  const Value x = input({4, 4});
  run(join_products, {viewed(b.matmul(x, viewed(linear(x, 4))))});
  EXPECT_EQ(all<op::MatMul>().size(), 2);
}

}  // namespace
}  // namespace roost::testing
