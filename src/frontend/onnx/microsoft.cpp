// ONNX Runtime's fused activations, norms and convolution.
#include "frontend/indexing.h"
#include "frontend/onnx/activations.h"
#include "frontend/onnx/convolution.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/statistics.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term plus_bias(Call& call, const Term& x, int input) {
  if (!call.has(input)) return x;
  return x + expect_shape(call.parameter(input), "the bias", {x->size(normalize_axis(-1, x->rank()))});
}

template <MapOp op>
Value gelu(Call& call) {
  return plus_bias(call, call.tensor(0), 1).map(op);
}

double epsilon_of(Call& call) { return call.real("epsilon", 1e-12F); }

template <bool centered>
Values normalize_sum(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = expect_rank(call.tensor(0), "the input", 2, 3);
  const Term sum =
      plus_bias(call, x, centered ? 4 : 3) + x.with(builder.broadcast(call.tensor(1), x->shape()));
  const op::Norm attributes{epsilon_of(call), centered};
  const Value normal =
      builder.norm(sum, call.parameter(2), centered ? optional_parameter(call, 3) : nullptr, attributes);
  if (!call.wants(1) && !call.wants(2)) return {normal, nullptr, nullptr, sum};
  const auto [mean, inverse] = row_statistics(builder, sum, {sum->rank() - 1}, attributes);
  return {normal, builder.cast(mean, DType::Float32), builder.cast(inverse, DType::Float32), sum};
}

Values embed_and_normalize(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term ids = expect_rank(call.tensor(0), "input_ids", 2);
  const auto rows = [&](int table, Value positions) {
    return ids.with(builder.gather(expect_rank(call.tensor(table), "an embedding", 2), {positions}));
  };
  Term sum = rows(2, ids);
  if (call.has(1)) sum = sum + rows(4, expect_shape(call.tensor(1), "segment_ids", ids->shape()));
  sum = sum + rows(3, call.has(8) ? Value(expect_rank(call.tensor(8), "position_ids", 2))
                                  : builder.iota({1, ids->size(1)}, 1));
  call.ignore({"mask_index_type"});
  Value lengths = builder.full({ids->size(0)}, int64_t{0}, DType::Int32);
  if (call.has(7)) {
    const Term kept = expect_shape(call.tensor(7), "the mask", ids->shape()) == 1;
    lengths = drop_axes(builder, builder.reduce(ReduceOp::Sum, kept.to(DType::Int32), {1}), {1});
  }
  return {builder.norm(sum, call.parameter(5), call.parameter(6), {epsilon_of(call), true}), lengths, sum};
}

Value fused_convolution(Call& call) {
  Term y(call.builder, convolve(call, call.tensor(0), call.tensor(1), optional_parameter(call, 2)));
  if (call.has(3)) y = y + expect_shape(call.tensor(3), "Z", y->shape());
  const std::vector<double> parameters = call.reals("activation_params");
  const std::string activation = call.text("activation", "");
  return activation.empty() ? y : activate(y, activation, parameters);
}

constexpr Lowering table[] = {
    {"com.microsoft.BiasGelu", gelu<MapOp::Gelu>},
    {"com.microsoft.EmbedLayerNormalization", embed_and_normalize},
    {"com.microsoft.FastGelu", gelu<MapOp::GeluTanh>},
    {"com.microsoft.FusedConv", fused_convolution},
    {"com.microsoft.Gelu", gelu<MapOp::Gelu>},
    {"com.microsoft.SkipLayerNormalization", normalize_sum<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", normalize_sum<false>},
};

}  // namespace

std::span<const Lowering> microsoft_lowerings() { return table; }

}  // namespace roost::onnx
