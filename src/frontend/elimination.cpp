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
  const auto at_trip = [&](const Term& x, int axis) {
    return x.with(take(builder, x, axis, builder.reshape(trip, {1})));
  };

  const Term size = where(trip <= row, at_trip(rows, -1).map(MapOp::Abs), rows.like(-1));
  const Term chosen = trip.with(arg_reduce(builder, ReduceOp::Max, size, rows->rank() - 2));
  const Term displaced = at_trip(rows, -2);
  const Term leading =
      trip.with(take_along(builder, rows, -2, builder.broadcast(chosen, displaced->shape())));
  const Term pivot = at_trip(leading, -1);
  const Term swapped = where(row == chosen, displaced, rows);
  const Term scaled = where(pivot == 0.0, rows.like(0), leading / pivot);
  const Term cleared = where(row == trip, scaled, swapped - at_trip(swapped, -1) * scaled);
  return {{cleared},
          {drop_axes(builder, where(chosen == trip, pivot, -pivot), {rows->rank() - 2, rows->rank() - 1})}};
}

/// Takes column `trip` of the factor out of the matrix, and emits it and its pivot.
Iterated split_off_column(const Term& trip, const std::vector<Value>& state, Captures& /*capture*/) {
  GraphBuilder& builder = trip.builder();
  const Term rest = trip.with(state[0]);
  const Term whole = trip.with(take(builder, rest, -1, trip));
  const Term pivot = trip.with(take(builder, whole, -1, trip));
  const Term column = where(trip <= trip.with(progression(builder, rest->size(-1))),
                            whole / pivot.with(unsqueeze(builder, pivot, -1)).map(MapOp::Sqrt), rest.like(0));
  return {{rest - rest.with(unsqueeze(builder, column, -1)) * rest.with(unsqueeze(builder, column, -2))},
          {column, pivot}};
}

}  // namespace

Cholesky cholesky(GraphBuilder& builder, Value matrix) {
  const Term wide = Term(builder, matrix).widened();
  if (matrix->size(-1) == 0) return {wide, eliminate(builder, matrix).pivots};
  const Iterated done = iterate(builder, matrix->size(-1), {wide}, split_off_column);
  return {move_axis(builder, done.emitted[0], 0, -1), wide.with(move_axis(builder, done.emitted[1], 0, -1))};
}

Eliminated eliminate(GraphBuilder& builder, Value matrix, Value right) {
  if (matrix->rank() < 2 || !is_float(matrix->dtype()))
    fail<FormatError>("expected square matrices of floats, found {}", to_string(matrix->type));
  const Size& order = matrix->size(-1);
  builder.require({matrix->size(-2) - order, Requirement::Test::Zero, "a square matrix"});
  const Term joined =
      Term(builder, right == nullptr ? matrix : builder.concat({matrix, right}, -1)).widened();
  const Size columns = joined->size(-1) - order;
  if (order == 0) {
    const Shape none(matrix->shape().begin(), matrix->shape().end() - 1);
    return {joined.with(builder.full(none, 1.0, joined->dtype())), joined};
  }
  const Iterated done = iterate(builder, order, {joined}, clear_column);
  const Term pivots = joined.with(move_axis(builder, done.emitted[0], 0, -1));
  const Term is_regular =
      joined.with(unsqueeze(builder, builder.reduce(ReduceOp::Min, pivots != 0.0, {-1}), -1));
  return {pivots,
          joined.with(builder.slice(done.state[0], -1, order, columns)) / is_regular.to(joined->dtype())};
}

Value determinant(GraphBuilder& builder, Value matrix) {
  const Value product = builder.reduce(ReduceOp::Product, eliminate(builder, matrix).pivots, {-1});
  return builder.cast(drop_axes(builder, product, {product->rank() - 1}), matrix->dtype());
}

}  // namespace roost::frontend
