#include <climits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/statistics.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term scores_of(Call& call) {
  return expect_rank(expect_floats(call.tensor(0), "the scores"), "the scores", 2, INT_MAX).widened();
}

Term total(const Term& x) {
  GraphBuilder& builder = x.builder();
  return x.with(
      builder.reshape(builder.reduce(ReduceOp::Sum, merge_axes(builder, x, 0, x->rank()), {0}), {}));
}

Term negative_likelihood(Call& call, const Term& logs) {
  GraphBuilder& builder = call.builder;
  Shape samples = logs->shape();
  samples.erase(samples.begin() + 1);
  Term target = expect_shape(call.tensor(1), "the target", samples).to(DType::Int64);
  Term counts = logs.with(builder.full(samples, true, DType::Bool));
  if (call.has("ignore_index")) {
    counts = target != target.with(builder.constant(call.integer("ignore_index"), DType::Int64));
    target = where(counts, target, target.like(0));
  }
  Term weight = logs.like(1);
  if (call.has(2)) {
    const Value weights = expect_shape(call.tensor(2), "the weight", {logs->size(1)}).to(logs->dtype());
    weight = logs.with(builder.gather(weights, {target}));
  }
  const Value picked = take_along(builder, logs, 1, unsqueeze(builder, target, 1));
  const Term loss = where(counts, -logs.with(builder.reshape(picked, samples)) * weight, logs.like(0));

  const std::string reduction = call.text("reduction", "mean");
  if (reduction == "none") return loss;
  if (reduction == "sum") return total(loss);
  if (reduction != "mean")
    fail<FormatError>("expected the reduction 'none', 'sum' or 'mean', found '{}'", reduction);
  return total(loss) / total(where(counts, weight, logs.like(0)));
}

Value likelihood_loss(Call& call) {
  return negative_likelihood(call, scores_of(call)).to(call.tensor(0)->dtype());
}

Values cross_entropy_loss(Call& call) {
  const DType dtype = call.tensor(0)->dtype();
  const Term logs(call.builder, log_softmax(call.builder, scores_of(call), 1));
  return {negative_likelihood(call, logs).to(dtype), logs.to(dtype)};
}

constexpr Lowering table[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
};

}  // namespace

std::span<const Lowering> loss_lowerings() { return table; }

}  // namespace roost::onnx
