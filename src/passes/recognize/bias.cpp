#include "passes/recognize/patterns.h"

namespace roost {

Value match_bias(Simplifier& make, Value root, const Origins& origins) {
  if (!root->is(MapOp::Add) || root->rank() == 0) return nullptr;
  for (const int side : {0, 1}) {
    const Value operand = root->inputs[side];
    const Value addend = root->inputs[1 - side];
    const Value product = operand->is<op::Reshape>() ? operand->inputs[0] : operand;
    if (!product->is<op::MatMul>() || product->inputs.size() != 2 || product->size(-1) != root->size(-1))
      continue;
    if (!is_float(product->inputs[0]->dtype()) || origins.is_shared(product) || origins.is_shared(operand))
      continue;
    // With one row a residual is a vector too, but it belongs in the epilogue.
    if (!origins.is_invariant(unbroadcast(addend))) continue;
    if (const Value bias = as_row_vector(make, addend)) {
      return make.reshape(make.add(product->op, {product->inputs[0], product->inputs[1], bias}),
                          root->shape());
    }
  }
  return nullptr;
}

}  // namespace roost
