#include "ir/decompose.h"

#include <limits>

#include "core/fail.h"
#include "ir/decompose_convolution.h"
#include "ir/print.h"

namespace roost {
namespace {

constexpr double negative_infinity = -std::numeric_limits<double>::infinity();

Value widen(GraphBuilder& b, Value x) {
  return is_float(x->dtype()) ? b.cast(x, arithmetic_type(x->dtype())) : x;
}

Value decompose_norm(GraphBuilder& b, const op::Norm& norm, const std::vector<Value>& inputs) {
  Value x = widen(b, inputs[0]);
  if (norm.centered) x = b.map(MapOp::Sub, {x, b.mean(x, {-1})});
  const Value variance = b.mean(b.map(MapOp::Mul, {x, x}), {-1});
  x = b.map(MapOp::Mul, {x, b.map(MapOp::Rsqrt, {b.map(MapOp::Add, variance, norm.epsilon)})});
  x = b.map(MapOp::Mul, {x, b.cast(inputs[1], x->dtype())});
  return b.cast(b.map(MapOp::Add, {x, b.cast(inputs[2], x->dtype())}), inputs[0]->dtype());
}

Value decompose_softmax(GraphBuilder& b, int axis, Value input) {
  const Value x = widen(b, input);
  const Value weights = b.map(MapOp::Exp, {b.map(MapOp::Sub, {x, b.reduce(ReduceOp::Max, x, {axis})})});
  const Value scale =
      b.map(MapOp::Div, {b.constant(1.0, x->dtype()), b.reduce(ReduceOp::Sum, weights, {axis})});
  return b.cast(b.map(MapOp::Mul, {weights, scale}), input->dtype());
}

/// [B, S, G, D] as [B, H, S, D], with each group repeated for its heads.
Value by_head(GraphBuilder& b, Value x, const Size& heads) {
  const Shape& s = x->shape();
  if (s[2] != heads) {
    x = b.broadcast(b.reshape(x, {s[0], s[1], s[2], 1, s[3]}),
                    {s[0], s[1], s[2], floor_div(heads, s[2]), s[3]});
    x = b.reshape(x, {s[0], s[1], heads, s[3]});
  }
  return b.swap_axes(x, 1, 2);
}

Value decompose_attention(GraphBuilder& b, const op::Attention& attention, const std::vector<Value>& inputs) {
  const DType dtype = inputs[0]->dtype();
  const DType wide = arithmetic_type(dtype);
  const Size& heads = inputs[0]->size(2);
  Value scores = b.add(op::MatMul{wide, attention.tf32},
                       {by_head(b, inputs[0], heads), b.swap_axes(by_head(b, inputs[1], heads), 2, 3)});
  scores = b.map(MapOp::Mul, scores, attention.scale);
  const auto keep_where = [&](Value visible) {
    scores = b.map(MapOp::Where, {visible, scores, b.constant(negative_infinity, wide)});
  };
  if (inputs.size() == 4 && inputs[3]->dtype() == DType::Bool) {
    keep_where(inputs[3]);
  } else if (inputs.size() == 4) {
    scores = b.map(MapOp::Add, {scores, b.cast(inputs[3], wide)});
  }
  if (attention.causal_offset) {
    const Value last_visible = b.add(op::Iota{scores->shape(), *attention.causal_offset, {0, 0, 1, 0}});
    keep_where(b.map(MapOp::Le, {b.iota(scores->shape(), 3), last_visible}));
  }
  Value weights = decompose_softmax(b, 3, scores);
  if (attention.zero_masked_rows || attention.average_masked_rows) {
    const Value is_masked = b.map(MapOp::Eq, b.reduce(ReduceOp::Max, scores, {3}), negative_infinity);
    const Value share =
        attention.average_masked_rows
            ? b.map(MapOp::Div, {b.constant(1.0, wide), b.cast(b.size_value(scores->size(3)), wide)})
            : b.constant(0.0, wide);
    weights = b.map(MapOp::Where, {is_masked, share, weights});
  }
  return b.swap_axes(
      b.add(op::MatMul{dtype, attention.tf32}, {b.cast(weights, dtype), by_head(b, inputs[2], heads)}), 1, 2);
}

Value decompose_matmul(GraphBuilder& b, const op::MatMul& matmul, const std::vector<Value>& inputs) {
  Shape left = inputs[0]->shape();
  Shape right = inputs[1]->shape();
  Shape result = left;
  result.back() = right.back();
  left.emplace_back(1);
  right.insert(right.end() - 2, 1);
  const Value terms =
      b.map(MapOp::Mul, {b.reshape(widen(b, inputs[0]), left), b.reshape(widen(b, inputs[1]), right)});
  Value sum = b.reshape(b.reduce(ReduceOp::Sum, terms, {-2}), result);
  if (inputs.size() == 3) sum = b.map(MapOp::Add, {sum, b.cast(inputs[2], sum->dtype())});
  return b.cast(sum, matmul.result);
}

}  // namespace

Value decompose(GraphBuilder& builder, const Operator& op, const std::vector<Value>& inputs) {
  if (const auto* norm = std::get_if<op::Norm>(&op)) return decompose_norm(builder, *norm, inputs);
  if (const auto* softmax = std::get_if<op::Softmax>(&op))
    return decompose_softmax(builder, softmax->axis, inputs[0]);
  if (const auto* attention = std::get_if<op::Attention>(&op))
    return decompose_attention(builder, *attention, inputs);
  if (const auto* conv = std::get_if<op::Conv>(&op); conv != nullptr && !conv->panels)
    return decompose_convolution(builder, *conv, inputs);
  const auto* matmul = std::get_if<op::MatMul>(&op);
  if (matmul == nullptr || matmul->panels) fail("{} has no decomposition", to_string(op));
  return decompose_matmul(builder, *matmul, inputs);
}

}  // namespace roost
