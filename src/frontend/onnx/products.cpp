#include "frontend/products.h"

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
    const Term x = as_signed(expect_rank(call.tensor(input), name, 2));
    return call.flag(transposed) ? x.with(builder.swap_axes(x, 0, 1)) : x;
  };
  const Term a = matrix(0, "A", "transA");
  const Term b = matrix(1, "B", "transB");
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  call.ignore({"broadcast"});
  Value term = nullptr;
  if (call.has(2) && beta != 0) {
    term = scaled(as_signed(call.parameter(2)), beta);
    if (term->shape() != Shape{b->size(1)}) term = builder.broadcast(term, {a->size(0), b->size(1)});
  }
  Term result = a.with(product_plus(builder, a, b, alpha == 1 ? term : nullptr));
  if (alpha != 1) result = term ? scaled(result, alpha) + a.with(term) : scaled(result, alpha);
  return from_signed(result, call.tensor(0)->dtype());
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
    {"MatMul", matmul},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.TransposeMatMul", fused_matmul},
};

}  // namespace

std::span<const Lowering> product_lowerings() { return table; }

}  // namespace roost::onnx
