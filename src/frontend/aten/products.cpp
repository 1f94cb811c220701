#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/einsum.h"
#include "frontend/indexing.h"
#include "frontend/products.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// The first of the names that the call has.
Value first_of(Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.has(name)) return call.tensor(name);
  }
  return call.tensor(*names.begin());
}

Value matmul(Call& call) {
  return call.builder.matmul(call.self(), first_of(call, {"other", "mat2", "vec", "tensor"}));
}

Value linear(Call& call) {
  const Value weight = call.tensor("weight");
  return product_plus(call.builder, call.tensor("input"),
                      weight->rank() == 2 ? call.builder.swap_axes(weight, 0, 1) : weight,
                      call.optional_tensor("bias"));
}

/// beta * self + alpha * (a @ b)
Value add_product(Call& call) {
  const Value a = first_of(call, {"mat1", "batch1", "mat"});
  const Value b = first_of(call, {"mat2", "batch2", "vec"});
  const Term given(call.builder, call.self());
  // With a zero beta, not even a NaN in `self` counts.
  const bool drops_self = call.has("beta") && call.item("beta").scalar() && call.real("beta") == 0;
  const Value term = drops_self ? nullptr : Value(call.scaled(given, "beta"));
  const Term bare = given.with(call.builder.matmul(a, b));
  const Term product = call.scaled(bare, "alpha");
  if (Value(product) == Value(bare)) return product_plus(call.builder, a, b, term);
  return term ? product + given.with(term) : product;
}

Value outer(Call& call) {
  const Term column = call.operand("self", call.result_dtype());
  return column.with(unsqueeze(call.builder, column, 1))
      .map(column->dtype() == DType::Bool ? MapOp::And : MapOp::Mul, call.operand("vec2", column->dtype()));
}

Value contract(Call& call) {
  call.ignore({"path"});
  std::vector<Value> operands = call.tensors("tensors");
  for (Value& operand : operands) operand = call.builder.cast(operand, call.result_dtype());
  return einsum(call.builder, call.text("equation"), operands);
}

Value tensordot(Call& call) {
  const Value a = call.self();
  const Value b = call.tensor("other");
  std::string labels(a->rank() + b->rank(), 0);
  if (labels.size() > 26) fail<UnsupportedError>("with more than 26 axes");
  std::iota(labels.begin(), labels.end(), 'a');
  const std::vector<int> from_a = call.axes("dims_self", a->rank());
  const std::vector<int> from_b = call.axes("dims_other", b->rank());
  for (size_t i = 0; i < from_a.size(); ++i) labels[a->rank() + from_b.at(i)] = labels[from_a[i]];
  return einsum(call.builder, labels.insert(a->rank(), ","), {a, b});
}

Value attention(Call& call) {
  GraphBuilder& builder = call.builder;
  if (call.real("dropout_p", 0) != 0)
    fail<UnsupportedError>("with dropout; export the model after calling eval()");
  const auto with_heads = [&](Value x) { return x->rank() == 2 ? unsqueeze(builder, x, 0) : x; };
  Value q = with_heads(call.tensor("query"));
  const Value k = with_heads(call.tensor("key"));
  const Value v = with_heads(call.tensor("value"));

  op::Attention attributes{.scale = 1};
  if (call.has("scale") ? call.item("scale").scalar().has_value() : q->size(-1).is_constant()) {
    attributes.scale =
        call.has("scale") ? call.real("scale") : 1 / std::sqrt(static_cast<double>(q->size(-1).constant()));
  } else {
    const Term wide = Term(builder, q).widened();
    const Term scale = call.has("scale") ? call.operand("scale", wide->dtype())
                                         : call.operand(Item{q->size(-1)}, wide->dtype()).map(MapOp::Rsqrt);
    q = (wide * scale).to(q->dtype());
  }
  // Every query sees the first key.
  if (call.flag("is_causal") && k->size(-2) != 1) attributes.causal_offset = 0;

  Shape batch;
  for (const Value x : {q, k, v})
    batch = builder.broadcast_shape(batch, Shape(x->shape().begin(), x->shape().end() - 3));
  const bool grouped = call.flag("enable_gqa");
  const Size groups = builder.broadcast_shape({k->size(-3)}, {v->size(-3)})[0];
  const Size heads = grouped ? q->size(-3) : builder.broadcast_shape({q->size(-3)}, {groups})[0];
  const auto batched = [&](const Size& head_count, const Size& rows, const Size& columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {head_count, rows, columns});
    return shape;
  };
  const auto flattened = [&](Value x, const Shape& shape) {
    return merge_axes(builder, builder.broadcast(x, shape), 0, static_cast<int>(batch.size()));
  };
  const auto operand = [&](Value x, const Size& head_count) {
    return builder.swap_axes(flattened(x, batched(head_count, x->size(-2), x->size(-1))), 1, 2);
  };
  Value mask = call.optional_tensor("attn_mask");
  if (mask) mask = flattened(mask, batched(heads, q->size(-2), k->size(-2)));

  const Value mixed =
      builder.attention(operand(q, heads), operand(k, groups), operand(v, groups), mask, attributes);
  const Value result =
      builder.reshape(builder.swap_axes(mixed, 1, 2), batched(heads, q->size(-2), v->size(-1)));
  const bool has_heads =
      call.tensor("query")->rank() > 2 || call.tensor("key")->rank() > 2 || call.tensor("value")->rank() > 2;
  return has_heads ? result : drop_axes(builder, result, {0});
}

constexpr Lowering table[] = {
    {"aten.addmm", add_product},   {"aten.addmv", add_product},
    {"aten.baddbmm", add_product}, {"aten.bmm", matmul},
    {"aten.dot", matmul},          {"aten.einsum", contract},
    {"aten.linear", linear},       {"aten.matmul", matmul},
    {"aten.mm", matmul},           {"aten.mv", matmul},
    {"aten.outer", outer},         {"aten.scaled_dot_product_attention", attention},
    {"aten.tensordot", tensordot},
};

}  // namespace

std::span<const Lowering> product_lowerings() { return table; }

}  // namespace roost::aten
