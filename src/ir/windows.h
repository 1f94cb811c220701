#pragma once

#include <optional>
#include <vector>

#include "roost/graph_builder.h"

/// Reading windows of a tensor with Gather nodes, which fusion turns into the offsets of loads.
namespace roost {

/// What windows read along one axis. Both are [windows, size].
struct AxisReads {
  /// Int64, all within the axis.
  Value positions = nullptr;
  /// Bool: false where the position stands in for padding.
  Value inside = nullptr;
};

/// For Int64 positions of any shape, which may lie outside [0, extent).
AxisReads clamped_reads(GraphBuilder& builder, Value positions, const Size& extent);
AxisReads window_reads(GraphBuilder& builder, const op::WindowAxis& window, const Size& extent);

/// A Gather along the axes from `first` on. The positions' common shape stands in the place of those axes.
Value gather_from(GraphBuilder& builder, Value x, int first, std::vector<Value> positions);

/// [..., space..., ...] -> [..., windows..., size..., ...], where space begins at axis `first`.
/// With no `padding`, the nearest element stands in for it.
Value gather_windows(GraphBuilder& builder, Value x, int first, const std::vector<AxisReads>& reads,
                     std::optional<Scalar> padding);
/// The same as one [..., windows..., ...] for each place in the window, in row-major order.
std::vector<Value> gather_taps(GraphBuilder& builder, Value x, int first, const std::vector<AxisReads>& reads,
                               std::optional<Scalar> padding);

/// Whether a window has so few places that one kernel had better read each with a load of its own.
bool is_worth_unrolling(const std::vector<AxisReads>& reads);

/// The order of a Transpose from [N, space..., C] to [N, C, space...], and that of its inverse.
std::vector<int> to_channels_first(int rank);
std::vector<int> to_channels_last(int rank);

}  // namespace roost
