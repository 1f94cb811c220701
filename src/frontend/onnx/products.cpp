#include "frontend/products.h"

#include <climits>

#include "frontend/einsum.h"
#include "frontend/indexing.h"
#include "frontend/onnx/activations.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/onnx/unsigned.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term scaled(const Term& x, double factor) {
  if (factor == 1) return x;
  return is_float(x->dtype()) ? x * factor : (x.to(DType::Float64) * factor).to(x->dtype());
}

Value matmul(Call& call) {
  const Term a = call.tensor(0);
  return from_signed(a.with(call.builder.matmul(as_signed(a), as_signed(call.tensor(1)))), a->dtype());
}

Value gemm(Call& call) {
  GraphBuilder& builder = call.builder;
  const auto matrix = [&](int input, std::string_view name, std::string_view transposed) {
    const bool has_any_rank = input == 0 && call.opset() >= 29;
    const Term x =
        as_signed(expect_rank(call.tensor(input), name, has_any_rank ? 1 : 2, has_any_rank ? INT_MAX : 2));
    return call.flag(transposed) && x->rank() > 1 ? x.with(builder.swap_axes(x, -2, -1)) : x;
  };
  const Term a = matrix(0, "A", "transA");
  const Term b = matrix(1, "B", "transB");
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  call.ignore({"broadcast"});
  Value term = nullptr;
  if (call.has(2) && beta != 0) {
    term = scaled(as_signed(call.parameter(2)), beta);
    Shape shape = a->shape();
    shape.back() = b->size(1);
    if (term->shape() != Shape{b->size(1)}) term = builder.broadcast(term, shape);
  }
  Term result = a.with(product_plus(builder, a, b, alpha == 1 ? term : nullptr));
  if (alpha != 1) result = term ? scaled(result, alpha) + a.with(term) : scaled(result, alpha);
  return from_signed(result, call.tensor(0)->dtype());
}

Value grouped_matmul(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = expect_rank(expect_floats(call.tensor(0), "the input"), "the input", 2);
  Term weights = expect_rank(call.tensor(1), "the weights", 3);
  if (!call.flag("transB")) weights = x.with(builder.swap_axes(weights, 1, 2));
  const Size groups = weights->size(0);
  const Size columns = weights->size(1);
  const Size& rows = x->size(0);
  const Size& depth = x->size(1);
  weights = expect_shape(weights, "the weights as [G, N, K]", {groups, columns, depth});
  const Value chosen = expect_shape(call.tensor(2), "group_indices",
                                    {rows, expect_rank(call.tensor(2), "group_indices", 2)->size(1)});
  const Value bias =
      call.has(3) ? Value(expect_shape(call.tensor(3), "the bias", {groups, columns})) : nullptr;

  // A few rows read only the groups that they chose. For more, one product with every group is faster.
  if (provably_le(element_count(chosen->shape()), groups)) {
    const Term terms = x.with(builder.gather(weights, {chosen})).widened() *
                       x.with(builder.reshape(x, {rows, 1, 1, depth})).widened();
    const Term sums = x.with(drop_axes(builder, builder.reduce(ReduceOp::Sum, terms, {3}), {3}));
    return (bias ? sums + x.with(builder.gather(bias, {chosen})).widened() : sums).to(x->dtype());
  }
  const Value all = builder.matmul(x, builder.swap_axes(merge_axes(builder, weights, 0, 2), 0, 1),
                                   bias ? merge_axes(builder, bias, 0, 2) : nullptr);
  return builder.gather(split_axis(builder, all, 1, {groups, columns}),
                        {builder.iota(chosen->shape(), 0), chosen});
}

Value contract(Call& call) {
  const Term first = call.tensor(0);
  std::vector<Value> operands = call.tensors();
  for (Value& operand : operands) operand = as_signed(first.with(operand));
  return from_signed(first.with(einsum(call.builder, call.text("equation"), operands)), first->dtype());
}

Value fused_gemm(Call& call) {
  const Term product(call.builder, gemm(call));
  const std::string activation = call.text("activation", "");
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.real(name));
  }
  return activation.empty() ? product : activate(product, activation, parameters);
}

Value fused_matmul(Call& call) {
  GraphBuilder& builder = call.builder;
  const auto operand = [&](int input, std::string_view transposed, std::string_view rotated) {
    Value x = call.tensor(input);
    if (call.flag(rotated) && x->rank() > 2) x = move_axis(builder, x, 0, -2);
    return call.flag(transposed) && x->rank() > 1 ? builder.swap_axes(x, -1, -2) : x;
  };
  const Value a = operand(0, "transA", "transBatchA");
  return scaled({builder, builder.matmul(a, operand(1, "transB", "transBatchB"))}, call.real("alpha", 1));
}

constexpr Lowering table[] = {
    {"Einsum", contract},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", matmul},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.TransposeMatMul", fused_matmul},
};

}  // namespace

std::span<const Lowering> product_lowerings() { return table; }

}  // namespace roost::onnx
