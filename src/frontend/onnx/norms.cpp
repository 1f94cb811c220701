#include <algorithm>
#include <climits>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/statistics.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// 1e-5, as a file holds it.
double epsilon_of(Call& call) { return call.real("epsilon", 1e-5F); }

Term with_channels(Call& call) { return expect_rank(expect_floats(call.tensor(0), "X"), "X", 2, INT_MAX); }

/// The normalised input, then its mean if `centered`, then the reciprocal of its deviation.
template <bool centered>
Values normalize_last_axes(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = expect_floats(call.tensor(0), "X");
  const int first = call.axis("axis", x->rank(), -1);
  const op::Norm attributes{epsilon_of(call), centered};
  const DType stash = call.dtype("stash_type", DType::Float32);
  const Term scale = call.parameter(1);
  const Value shift = centered ? optional_parameter(call, 2) : nullptr;

  const Shape row(x->shape().begin() + first, x->shape().end());
  const auto is_per_column = [&](Value vector) { return !vector || vector->shape() == row; };
  Term y = x.to(converts_exactly(x->dtype(), scale->dtype()) ? scale->dtype() : x->dtype());
  if (is_per_column(scale) && is_per_column(shift)) {
    y = y.with(normalize_from(builder, y, first, scale, shift, attributes));
  } else {
    const auto stretched = [&](Value vector) {
      return y.with(builder.broadcast(vector, x->shape())).to(y->dtype());
    };
    y = y.with(normalize_from(builder, y, first, nullptr, nullptr, attributes)) * stretched(scale);
    if (shift) y = y + stretched(shift);
  }
  Values results{y.to(scale->dtype())};
  if (call.output_count() == 1) return results;

  std::vector<int> axes(row.size());
  std::iota(axes.begin(), axes.end(), first);
  const auto [mean, inverse] = row_statistics(builder, x, axes, attributes);
  if (centered) results.push_back(builder.cast(mean, stash));
  results.push_back(builder.cast(inverse, stash));
  return results;
}

Values normalize_batch(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term given = expect_rank(expect_floats(call.tensor(0), "X"), "X", 1, INT_MAX);
  // Without `spatial`, every position of a sample has statistics of its own.
  const bool spatial = call.flag("spatial", true) && given->rank() > 1;
  const Value x = spatial ? given : merge_axes(builder, given, 1, given->rank());
  const auto vector = [&](int input, std::string_view name) {
    const Term values = call.parameter(input);
    return expect_shape(spatial ? values : values.with(merge_axes(builder, values, 0, values->rank())), name,
                        {x->size(1)});
  };
  const ChannelAffine affine{vector(1, "scale"), vector(2, "B")};
  const Moments running{vector(3, "the mean"), vector(4, "the variance")};
  const double momentum = call.real("momentum", 0.9F);
  call.ignore({"is_test"});
  const bool training = call.opset() >= 14 ? call.flag("training_mode") : call.wants(1);
  if (training && call.opset() < 14) fail<UnsupportedError>("in training mode before opset 14");

  const Moments used = training ? channel_moments(builder, x) : running;
  const Value y = builder.reshape(batch_norm(builder, x, used.mean, used.variance, affine, epsilon_of(call)),
                                  given->shape());
  if (!training) return {y};
  const auto updated = [&](Value old, Value current) {
    return (given.with(old).to(current->dtype()) * momentum + given.with(current) * (1 - momentum))
        .to(old->dtype());
  };
  return {y, updated(running.mean, used.mean), updated(running.variance, used.variance)};
}

Value normalize_instances(Call& call) {
  const Value x = with_channels(call);
  const ChannelAffine affine{expect_shape(call.parameter(1), "scale", {x->size(1)}),
                             expect_shape(call.parameter(2), "B", {x->size(1)})};
  return group_norm(call.builder, x, x->size(1), affine, epsilon_of(call));
}

Value normalize_groups(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = with_channels(call);
  const int64_t groups = positive_integer(call, "num_groups");
  builder.require({mod(x->size(1), groups), Requirement::Test::Zero, "num_groups to divide the channels"});
  call.ignore({"stash_type"});
  const auto vector = [&](int input, std::string_view name) -> Value {
    if (call.opset() >= 21) return expect_shape(call.parameter(input), name, {x->size(1)});
    const Value per_group = unsqueeze(builder, expect_shape(call.parameter(input), name, {groups}), 1);
    return builder.reshape(builder.broadcast(per_group, {groups, floor_div(x->size(1), groups)}),
                           {x->size(1)});
  };
  return group_norm(builder, x, groups, {vector(1, "scale"), vector(2, "bias")}, epsilon_of(call));
}

Value normalize_length(Call& call) {
  const Term given = expect_floats(call.tensor(0), "the input");
  const Term x = given.widened();
  const int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) fail<FormatError>("expected p to be 1 or 2, found {}", order);
  const Term length =
      x.with(vector_norm(call.builder, x, {call.axis("axis", x->rank(), -1)}, static_cast<double>(order)));
  return where(length == 0, x.like(0), x / length).to(given->dtype());
}

Value standardize(Call& call) {
  const Term given = expect_floats(call.tensor(0), "X");
  const Term x = given.widened();
  std::vector<int> axes;
  for (const int64_t axis : call.integers("axes", {0, 2, 3})) axes.push_back(normalize_axis(axis, x->rank()));
  const bool takes_all = axes.empty();
  for (int axis = 0; takes_all && axis < x->rank(); ++axis) axes.push_back(axis);
  const Term deviation = x.with(variance(call.builder, x, axes, 0)).map(MapOp::Sqrt);
  return ((x - x.with(call.builder.mean(x, axes))) / (deviation + call.real("epsilon", 1e-9)))
      .to(given->dtype());
}

Value normalize_locally(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term given = with_channels(call);
  const Term x = given.widened();
  const int64_t size = positive_integer(call, "size");
  const int64_t channels = call.fixed(x->size(1));
  const int64_t before = std::min((size - 1) / 2, channels);
  const int64_t after = std::min(size / 2, channels);
  const Value squares = builder.pad(x * x, 1, before, after, 0.0);
  Term sum = x.with(builder.slice(squares, 1, 0, x->size(1)));
  for (int64_t start = 1; start <= before + after; ++start)
    sum = sum + x.with(builder.slice(squares, 1, start, x->size(1)));
  const Term base = sum * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
  return (x / base.map(MapOp::Pow, call.real("beta", 0.75))).to(given->dtype());
}

constexpr Lowering table[] = {
    {"BatchNormalization", normalize_batch},
    {"GroupNormalization", normalize_groups},
    {"InstanceNormalization", normalize_instances},
    {"LRN", normalize_locally},
    {"LayerNormalization", normalize_last_axes<true>},
    {"LpNormalization", normalize_length},
    {"MeanVarianceNormalization", standardize},
    {"RMSNormalization", normalize_last_axes<false>},
    {"SimplifiedLayerNormalization", normalize_last_axes<false>},
};

}  // namespace

std::span<const Lowering> norm_lowerings() { return table; }

}  // namespace roost::onnx
