#include "ir/windows.h"

#include <algorithm>
#include <numeric>

namespace roost {
namespace {

constexpr int64_t most_unrolled_taps = 16;

/// The reads of each axis broadcast against each other.
Value gather_padded(GraphBuilder& builder, Value x, int first, const std::vector<AxisReads>& reads,
                    std::optional<Scalar> padding) {
  std::vector<Value> positions;
  positions.reserve(reads.size());
  for (const AxisReads& axis : reads) positions.push_back(axis.positions);
  const Value picked = gather_from(builder, x, first, positions);
  if (!padding) return picked;
  Value inside = builder.constant(true, DType::Bool);
  for (const AxisReads& axis : reads) inside = builder.map(MapOp::And, {inside, axis.inside});
  Shape aligned = inside->shape();
  aligned.resize(picked->rank() - first, 1);
  return builder.map(MapOp::Where, {builder.reshape(inside, aligned), picked,
                                    builder.constant(convert(*padding, x->dtype()), x->dtype())});
}

}  // namespace

AxisReads clamped_reads(GraphBuilder& builder, Value positions, const Size& extent) {
  const Value zero = builder.constant(int64_t{0}, DType::Int64);
  const Value last = builder.size_value(extent - 1);
  return {builder.map(MapOp::Min, {builder.map(MapOp::Max, {positions, zero}), last}),
          builder.map(MapOp::And, {builder.map(MapOp::Le, {zero, positions}),
                                   builder.map(MapOp::Le, {positions, last})})};
}

AxisReads window_reads(GraphBuilder& builder, const op::WindowAxis& window, const Size& extent) {
  const op::Iota positions{{window.length, window.size}, -window.before, {window.stride, window.dilation}};
  return clamped_reads(builder, builder.add(positions), extent);
}

Value gather_from(GraphBuilder& builder, Value x, int first, std::vector<Value> positions) {
  Shape shape;
  for (const Value axis : positions) shape = builder.broadcast_shape(shape, axis->shape());
  shape.insert(shape.begin(), x->shape().begin(), x->shape().begin() + first);
  for (int axis = first; axis-- > 0;) positions.insert(positions.begin(), builder.iota(shape, axis));
  return builder.gather(x, std::move(positions));
}

Value gather_windows(GraphBuilder& builder, Value x, int first, const std::vector<AxisReads>& reads,
                     std::optional<Scalar> padding) {
  std::vector<AxisReads> spread;
  for (const auto& [positions, inside] : reads) {
    Shape shape(2 * reads.size(), 1);
    shape[spread.size()] = positions->size(0);
    shape[spread.size() + reads.size()] = positions->size(1);
    spread.push_back({builder.reshape(positions, shape), builder.reshape(inside, shape)});
  }
  return gather_padded(builder, x, first, spread, padding);
}

std::vector<Value> gather_taps(GraphBuilder& builder, Value x, int first, const std::vector<AxisReads>& reads,
                               std::optional<Scalar> padding) {
  int64_t count = 1;
  for (const AxisReads& axis : reads) count *= axis.positions->size(1).constant();
  std::vector<Value> taps;
  for (int64_t tap = 0; tap < count; ++tap) {
    std::vector<AxisReads> spread;
    int64_t period = count;
    for (const auto& [positions, inside] : reads) {
      const int64_t size = positions->size(1).constant();
      period /= size;
      Shape shape(reads.size(), 1);
      shape[spread.size()] = positions->size(0);
      const auto column = [&](Value all) {
        return builder.reshape(builder.slice(all, 1, tap / period % size, 1), shape);
      };
      spread.push_back({column(positions), column(inside)});
    }
    taps.push_back(gather_padded(builder, x, first, spread, padding));
  }
  return taps;
}

bool is_worth_unrolling(const std::vector<AxisReads>& reads) {
  int64_t count = 1;
  for (const AxisReads& axis : reads) {
    const Size& size = axis.positions->size(1);
    if (!size.is_constant() || size.constant() > most_unrolled_taps / count) return false;
    count *= size.constant();
  }
  return true;
}

std::vector<int> to_channels_first(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

std::vector<int> to_channels_last(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace roost
