#include "frontend/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "frontend/indexing.h"
#include "frontend/term.h"

namespace roost::frontend {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Term reduced(ReduceOp op, const Term& x, const std::vector<int>& axes) {
  return x.with(x.builder().reduce(op, x, axes));
}

Value apply(const Term& x, ChannelAffine affine, DType result) {
  Shape shape{x->size(1)};
  shape.resize(x->rank() - 1, 1);
  const auto per_channel = [&](Value vector) {
    return x.with(x.builder().reshape(vector, shape)).to(x->dtype());
  };
  const Term scaled = affine.scale ? x * per_channel(affine.scale) : x;
  return (affine.shift ? scaled + per_channel(affine.shift) : scaled).to(result);
}

}  // namespace

Value arg_reduce(GraphBuilder& builder, ReduceOp op, Value x, int axis) {
  const Term wide = Term(builder, x).to(is_float(x->dtype()) ? arithmetic_type(x->dtype()) : DType::Int64);
  Term wins = wide == reduced(op, wide, {axis});
  if (is_float(x->dtype())) wins = wins | wide.map(MapOp::IsNan);
  const Term position = wide.with(builder.iota(x->shape(), axis));
  const Term last = wide.with(builder.size_value(x->size(axis) - 1));
  return reduced(ReduceOp::Min, where(wins, position, last), {axis});
}

Value variance(GraphBuilder& builder, Value x, const std::vector<int>& axes, double correction) {
  const Term wide = Term(builder, x).widened();
  const Term deviation = wide - wide.with(builder.mean(wide, axes));
  if (correction == 0) return builder.mean(deviation * deviation, axes);
  Size count = 1;
  for (const int axis : axes) count = count * x->size(axis);
  const Term freedom = wide.with(builder.size_value(count)).to(wide->dtype()) - correction;
  return reduced(ReduceOp::Sum, deviation * deviation, axes) / freedom.map(MapOp::Max, 0);
}

Value log_sum_exp(GraphBuilder& builder, Value x, const std::vector<int>& axes) {
  const Term wide = Term(builder, x).widened();
  const Term peak = reduced(ReduceOp::Max, wide, axes);
  const Term shift = where(peak.map(MapOp::Abs) == infinity, peak.like(0), peak);
  const Term sum = reduced(ReduceOp::Sum, (wide - shift).map(MapOp::Exp), axes);
  return (sum.map(MapOp::Log) + shift).to(x->dtype());
}

/// Doubles the stretch that each element has summed, since one shift for a whole row would lose its start.
Value running_log_sum_exp(GraphBuilder& builder, Value x, int axis) {
  Term sums = Term(builder, x).widened();
  const Size& length = x->size(axis);
  for (int64_t done = 1; done < std::min(length.upper_bound(), GraphBuilder::largest_size); done *= 2) {
    const Term earlier =
        sums.with(builder.slice(builder.pad(sums, axis, done, 0, -infinity), axis, 0, length));
    const Term gap = where(sums == earlier, sums.like(0), -(sums - earlier).map(MapOp::Abs));
    sums = sums.map(MapOp::Max, earlier) + gap.map(MapOp::Exp).map(MapOp::Log1p);
  }
  return sums.to(x->dtype());
}

Value log_softmax(GraphBuilder& builder, Value x, int axis) {
  const Term wide = Term(builder, x).widened();
  const Term shifted = wide - reduced(ReduceOp::Max, wide, {axis});
  // The greatest element's 1 stays out of the sum, where it would swallow the rest.
  const Term is_greatest = shifted == 0.0;
  const Term ties = reduced(ReduceOp::Sum, is_greatest.to(wide->dtype()), {axis}) - 1;
  const Term rest = reduced(ReduceOp::Sum, where(is_greatest, wide.like(0), shifted.map(MapOp::Exp)), {axis});
  return (shifted - (rest + ties).map(MapOp::Log1p)).to(x->dtype());
}

Value vector_norm(GraphBuilder& builder, Value x, const std::vector<int>& axes, double order) {
  const Term wide = Term(builder, x).widened();
  const Term magnitude = wide.map(MapOp::Abs);
  const auto sum = [&](const Term& terms) { return reduced(ReduceOp::Sum, terms, axes); };
  if (std::isinf(order))
    return reduced(order > 0 ? ReduceOp::Max : ReduceOp::Min, magnitude, axes).to(x->dtype());
  if (order == 0) return sum((wide != 0).to(wide->dtype())).to(x->dtype());
  if (order == 1) return sum(magnitude).to(x->dtype());
  if (order == 2) return sum(wide * wide).map(MapOp::Sqrt).to(x->dtype());
  return sum(magnitude.map(MapOp::Pow, order)).map(MapOp::Pow, 1 / order).to(x->dtype());
}

Value normalize_from(GraphBuilder& builder, Value x, int first, Value scale, Value shift,
                     op::Norm attributes) {
  const auto flat = [&](Value vector) {
    return vector ? merge_axes(builder, vector, 0, vector->rank()) : nullptr;
  };
  const Value rows = merge_axes(builder, x, first, x->rank());
  return builder.reshape(builder.norm(rows, flat(scale), flat(shift), attributes), x->shape());
}

RowStatistics row_statistics(GraphBuilder& builder, Value x, const std::vector<int>& axes,
                             op::Norm attributes) {
  const Term wide = Term(builder, x).widened();
  const Term spread =
      wide.with(attributes.centered ? variance(builder, wide, axes, 0) : builder.mean(wide * wide, axes));
  return {attributes.centered ? builder.mean(wide, axes) : builder.full(spread->shape(), 0.0, wide->dtype()),
          (spread + attributes.epsilon).map(MapOp::Rsqrt)};
}

Moments channel_moments(GraphBuilder& builder, Value x) {
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, 1);
  const Value wide = Term(builder, x).widened();
  return {drop_axes(builder, builder.mean(wide, axes), axes),
          drop_axes(builder, variance(builder, wide, axes, 0), axes)};
}

Value batch_norm(GraphBuilder& builder, Value x, Value mean, Value variance, ChannelAffine affine,
                 double epsilon) {
  const Term wide = Term(builder, x).widened();
  const auto widen = [&](Value vector) { return wide.with(vector).to(wide->dtype()); };
  Term scale = (widen(variance) + epsilon).map(MapOp::Rsqrt);
  if (affine.scale) scale = scale * widen(affine.scale);
  const Term shift = affine.shift ? widen(affine.shift) - widen(mean) * scale : -(widen(mean) * scale);
  return apply(wide, {scale, shift}, x->dtype());
}

Value group_norm(GraphBuilder& builder, Value x, const Size& groups, ChannelAffine affine, double epsilon) {
  const Term wide = Term(builder, x).widened();
  const Size group_size = floor_div(x->size(1), groups) * element_count(std::span(x->shape()).subspan(2));
  const Value grouped = builder.reshape(wide, {x->size(0), groups, group_size});
  const Value normal = builder.norm(grouped, nullptr, nullptr, {.epsilon = epsilon, .centered = true});
  return apply(wide.with(builder.reshape(normal, x->shape())), affine, x->dtype());
}

}  // namespace roost::frontend
