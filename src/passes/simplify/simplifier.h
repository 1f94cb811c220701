#pragma once

#include <vector>

#include "roost/graph_builder.h"

namespace roost {

/// Makes nodes in canonical form from operands that are in it already:
/// - Broadcast comes last, so that work is done on the smallest shape. A uniform value is a Constant under
/// one.
/// - A narrowing Cast comes before the other views and a widening one after them, so that views read the
///   narrow copy.
/// - Reshape and Slice come before Transpose wherever they can, so that transposes meet and merge.
/// - An Int64 value that is affine in its position is an Iota, with size 1 where it does not vary.
/// - A constant is the second operand of a sum or a product.
class Simplifier {
 public:
  explicit Simplifier(GraphBuilder& builder) : builder_(builder) {}

  GraphBuilder& builder() { return builder_; }

  Value add(const Operator& op, std::vector<Value> inputs = {});

  Value reshape(Value x, const Shape& shape) { return add(op::Reshape{shape}, {x}); }
  Value transpose(Value x, const std::vector<int>& order) { return add(op::Transpose{order}, {x}); }
  Value broadcast(Value x, const Shape& shape) { return add(op::Broadcast{shape}, {x}); }
  Value slice(Value x, int axis, const Size& start, const Size& length, int64_t step = 1) {
    return add(op::Slice{axis, start, length, step}, {x});
  }
  Value cast(Value x, DType dtype) { return add(op::Map{MapOp::Cast, dtype}, {x}); }
  /// The operands have one shape.
  Value map(MapOp op, std::vector<Value> operands);

  Value full(const Shape& shape, const Scalar& value, DType dtype);
  Value full_like(Value x, const Scalar& value) { return full(x->shape(), value, x->dtype()); }

 private:
  Value apply_rules(const Operator& op, const std::vector<Value>& inputs);

  GraphBuilder& builder_;
  int depth_ = 0;
  int steps_left_ = 0;
};

/// The operand of a Broadcast, or else `x`.
inline Value unbroadcast(Value x) { return x->is<op::Broadcast>() ? x->inputs[0] : x; }

/// Whether `x` is a Broadcast that repeats one element along `axis`.
bool is_stretched(Value x, int axis);

}  // namespace roost
