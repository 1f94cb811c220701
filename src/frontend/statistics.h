#pragma once

#include <vector>

#include "roost/graph_builder.h"

/// Reductions and normalisations that model formats share. Axes are not negative, and stay with size 1.
namespace roost::frontend {

/// The first position of the Min or Max along `axis`. NaN wins.
Value arg_reduce(GraphBuilder& builder, ReduceOp op, Value x, int axis);
/// The squared deviations summed and divided by their count less `correction`, in x's arithmetic type.
Value variance(GraphBuilder& builder, Value x, const std::vector<int>& axes, double correction);
Value log_sum_exp(GraphBuilder& builder, Value x, const std::vector<int>& axes);
/// The same of each element and those before it.
Value running_log_sum_exp(GraphBuilder& builder, Value x, int axis);
Value log_softmax(GraphBuilder& builder, Value x, int axis);
/// The p-norm, for any real or infinite `order`.
Value vector_norm(GraphBuilder& builder, Value x, const std::vector<int>& axes, double order);

/// Layer or RMS norm over the axes from `first` on. `scale` and `shift` have those axes' sizes, or are null.
Value normalize_from(GraphBuilder& builder, Value x, int first, Value scale, Value shift,
                     op::Norm attributes);

/// What a norm subtracts, which is zero unless it is centered, and what it multiplies by.
struct RowStatistics {
  Value mean;
  Value inverse_deviation;
};
RowStatistics row_statistics(GraphBuilder& builder, Value x, const std::vector<int>& axes,
                             op::Norm attributes);

/// Each is [C], for the channels along axis 1, in x's arithmetic type.
struct Moments {
  Value mean;
  Value variance;
};
Moments channel_moments(GraphBuilder& builder, Value x);

/// One factor and one term for each channel, which is axis 1. Either may be null.
struct ChannelAffine {
  Value scale = nullptr;
  Value shift = nullptr;
};
Value batch_norm(GraphBuilder& builder, Value x, Value mean, Value variance, ChannelAffine affine,
                 double epsilon);
Value group_norm(GraphBuilder& builder, Value x, const Size& groups, ChannelAffine affine, double epsilon);

}  // namespace roost::frontend
