#include "frontend/elimination.h"

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/iteration.h"
#include "frontend/statistics.h"

namespace roost::frontend {
namespace {

/// Clears column `trip` but for a 1 on the diagonal, and emits its pivot, negated if rows changed places.
Iterated clear_column(const Term& trip, const std::vector<Value>& state, Captures& /*capture*/) {
  GraphBuilder& builder = trip.builder();
  const Term rows = trip.with(state[0]);
  const Term row = trip.with(builder.iota({rows->size(-2), 1}, 0));
  const auto at_trip = [&](const Term& x, int axis) { return x.with(take(builder, x, axis, builder.reshape(trip, {1}))); };

  const Term size = where(trip <= row, at_trip(rows, -1).map(MapOp::Abs), rows.like(-1));
  const Term chosen = trip.with(arg_reduce(builder, ReduceOp::Max, size, rows->rank() - 2));
  const Term displaced = at_trip(rows, -2);
  const Term leading = trip.with(take_along(builder, rows, -2, builder.broadcast(chosen, displaced->shape())));
  const Term pivot = at_trip(leading, -1);
  const Term swapped = where(row == chosen, displaced, rows);
  const Term scaled = where(pivot == 0.0, rows.like(0), leading / pivot);
  const Term cleared = where(row == trip, scaled, swapped - at_trip(swapped, -1) * scaled);
  return {{cleared}, {drop_axes(builder, where(chosen == trip, pivot, -pivot), {rows->rank() - 2, rows->rank() - 1})}};
}

}  // namespace

Eliminated eliminate(GraphBuilder& builder, Value matrix, Value right) {
  if (matrix->rank() < 2 || !is_float(matrix->dtype()))
    fail<FormatError>("expected square matrices of floats, found {}", to_string(matrix->type));
  const Size order = matrix->size(-1);
  builder.require({matrix->size(-2) - order, Requirement::Test::Zero, "a square matrix"});
  const Term joined = Term(builder, right == nullptr ? matrix : builder.concat({matrix, right}, -1)).widened();
  const Size columns = joined->size(-1) - order;
  if (order == 0) {
    const Shape none(matrix->shape().begin(), matrix->shape().end() - 1);
    return {joined.with(builder.full(none, 1.0, joined->dtype())), joined};
  }
  const Iterated done = iterate(builder, order, {joined}, clear_column);
  const Term pivots = joined.with(move_axis(builder, done.emitted[0], 0, -1));
  const Term is_regular = joined.with(unsqueeze(builder, builder.reduce(ReduceOp::Min, pivots != 0.0, {-1}), -1));
  return {pivots, joined.with(builder.slice(done.state[0], -1, order, columns)) / is_regular.to(joined->dtype())};
}

Value determinant(GraphBuilder& builder, Value matrix) {
  const Value product = builder.reduce(ReduceOp::Product, eliminate(builder, matrix).pivots, {-1});
  return builder.cast(drop_axes(builder, product, {product->rank() - 1}), matrix->dtype());
}

}  // namespace roost::frontend
