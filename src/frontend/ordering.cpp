#include "frontend/ordering.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/term.h"

namespace roost::frontend {
namespace {

/// As a sort has it, with NaN as the greatest.
Term precedes(const Term& a, const Term& b) {
  return is_float(a->dtype()) ? (a < b) | (b.map(MapOp::IsNan) & ~a.map(MapOp::IsNan)) : a < b;
}

/// The order of a matrix's rows, compared as words are in a dictionary.
Value order_rows(GraphBuilder& builder, Value rows) {
  constexpr int64_t widest = 1024;
  const int64_t width = rows->size(1).constant();
  if (width > widest) fail<UnsupportedError>("it sorts slices of up to {} elements, not {}", widest, width);
  Value order = progression(builder, rows->size(0));
  for (int64_t column = width; column-- > 0;) {
    const Value keys = builder.gather(flatten(builder, builder.slice(rows, 1, column, 1)), {order});
    order = builder.gather(order, {builder.add(op::Sort{}, {keys})});
  }
  return order;
}

}  // namespace

Value flatten(GraphBuilder& builder, Value x) { return merge_axes(builder, x, 0, x->rank()); }

Sorted sort_along(GraphBuilder& builder, Value x, int axis, bool descending,
                  const std::optional<Size>& count) {
  const Value rows = move_axis(builder, x, axis, -1);
  Value order = builder.add(op::Sort{descending}, {rows});
  if (count) {
    builder.require(
        {rows->size(-1) - *count, Requirement::Test::NonNegative,
         fmt::format("k = {} to be at most the size {}", to_string(*count), to_string(rows->size(-1)))});
    order = builder.slice(order, -1, 0, *count);
  }
  return {move_axis(builder, take_along(builder, rows, -1, order), -1, axis),
          move_axis(builder, order, -1, axis)};
}

Value search_sorted(GraphBuilder& builder, Value sorted, Value values, bool right) {
  constexpr int64_t longest_to_count = 64;
  const Size& length = sorted->size(-1);
  const Term sought(builder, values);
  const auto is_passed = [&](const Term& edge, const Term& value) {
    return right ? ~precedes(value, edge) : precedes(edge, value);
  };
  if (length.upper_bound() <= longest_to_count) {
    const Term passed = is_passed(sought.with(sorted->rank() == 1 ? sorted : unsqueeze(builder, sorted, -2)),
                                  sought.with(unsqueeze(builder, values, -1)));
    return builder.reshape(builder.reduce(ReduceOp::Sum, passed.to(DType::Int64), {-1}), values->shape());
  }
  // The extra element gives even an empty row something to read.
  const Value edges = builder.pad(sorted, -1, 0, length.lower_bound() > 0 ? 0 : 1, int64_t{0});
  const Term total = sought.with(builder.size_value(length));
  const Term last = sought.with(builder.size_value(edges->size(-1) - 1));
  Term count = sought.with(builder.full(values->shape(), int64_t{0}, DType::Int64));
  for (uint64_t step = std::bit_floor<uint64_t>(std::min(length.upper_bound(), int64_t{1} << 40)); step > 0;
       step /= 2) {
    const Term further = count + static_cast<double>(step);
    const Value probe = (further - 1.0).map(MapOp::Min, last);
    const Value edge =
        edges->rank() == 1 ? builder.gather(edges, {probe}) : take_along(builder, edges, -1, probe);
    count = where((further <= total) & is_passed(sought.with(edge), sought), further, count);
  }
  return count;
}

Value scatter_along(GraphBuilder& builder, Value x, int axis, Value indices, Value updates,
                    std::optional<ReduceOp> fold) {
  axis = normalize_axis(axis, x->rank());
  if (indices->rank() != x->rank() || (updates->rank() != x->rank() && updates->rank() != 0)) {
    fail<FormatError>("expected indices and updates of rank {}, found {} and {}", x->rank(), indices->rank(),
                      updates->rank());
  }
  std::vector<Value> positions;
  for (int other = 0; other < x->rank(); ++other) {
    positions.push_back(other == axis ? indices : builder.iota(indices->shape(), other));
    if (updates->rank() == 0) continue;
    builder.require({updates->size(other) - indices->size(other), Requirement::Test::NonNegative,
                     "an update for each index"});
    updates = builder.slice(updates, other, 0, indices->size(other));
  }
  return builder.scatter(x, updates, positions, fold ? std::optional(fold_for(*fold, x->dtype())) : fold);
}

ReduceOp fold_for(ReduceOp op, DType dtype) {
  if (dtype != DType::Bool) return op;
  return op == ReduceOp::Sum ? ReduceOp::Max : (op == ReduceOp::Product ? ReduceOp::Min : op);
}

Value true_positions(GraphBuilder& builder, Value mask) {
  const int64_t most = std::min(element_count(mask->shape()).upper_bound(), GraphBuilder::largest_size);
  if (most == 0) return progression(builder, 0);
  const Value total = builder.reduce(ReduceOp::Sum, builder.cast(flatten(builder, mask), DType::Int64), {0});
  const Size count = builder.measure(total, {0, std::min<int64_t>(most, 64), most})[0];
  return builder.slice(builder.add(op::Sort{true}, {flatten(builder, mask)}), 0, 0, count);
}

Value true_positions(GraphBuilder& builder, Value mask, const Size& count) {
  const Value running = builder.scan(ReduceOp::Sum, builder.cast(flatten(builder, mask), DType::Int64), 0);
  return search_sorted(builder, running, progression(builder, count), true);
}

std::vector<Value> unravel(GraphBuilder& builder, Value positions, const Shape& shape) {
  const std::vector<Size> strides = dense_strides(shape);
  std::vector<Value> parts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value steps = builder.map(MapOp::Div, {positions, builder.size_value(strides[axis])});
    parts.push_back(axis == 0 ? steps : builder.map(MapOp::Rem, {steps, builder.size_value(shape[axis])}));
  }
  return parts;
}

Distinct find_distinct(GraphBuilder& builder, Value x, DistinctOrder order, bool joins_nan) {
  const Size& length = x->size(0);
  const Term all(builder, progression(builder, length));
  if (length == 0) return {all, all, all};
  const Value rows = merge_axes(builder, unsqueeze(builder, x, 1), 1, x->rank() + 1);
  const Value sorted = order == DistinctOrder::Consecutive ? Value(all) : order_rows(builder, rows);
  const Term row = all.with(builder.gather(rows, {sorted}));
  const Term previous = all.with(builder.gather(row, {(all - 1.0).map(MapOp::Max, 0)}));
  const Term differs = joins_nan ? precedes(row, previous) | precedes(previous, row) : row != previous;
  const Term is_first =
      all.with(flatten(builder, builder.reduce(ReduceOp::Max, differs, {1}))) | (all == 0.0);

  const Value starts = true_positions(builder, is_first);
  const Size count = starts->size(0);
  const Value ends = builder.slice(
      builder.concat({starts, builder.reshape(builder.size_value(length), {1})}, 0), 0, 1, count);
  const Value groups = all.with(builder.scan(ReduceOp::Sum, is_first.to(DType::Int64), 0)) - 1.0;
  const Distinct distinct{builder.gather(sorted, {starts}), builder.scatter(all, groups, {sorted}),
                          builder.map(MapOp::Sub, {ends, starts})};
  if (order != DistinctOrder::FirstOccurrence) return distinct;
  const Value by_occurrence = builder.add(op::Sort{}, {distinct.firsts});
  return {builder.gather(distinct.firsts, {by_occurrence}),
          builder.gather(builder.add(op::Sort{}, {by_occurrence}), {distinct.inverse}),
          builder.gather(distinct.counts, {by_occurrence})};
}

}  // namespace roost::frontend
