#include <limits>

#include "core/fail.h"
#include "frontend/aten/subscripts.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/ordering.h"
#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// `self` with the axis `dim` last.
Term rows_of(Call& call) {
  const Value x = at_least_vector(call.builder, call.self());
  return {call.builder, move_axis(call.builder, x, call.axis("dim", x->rank(), -1), -1)};
}

/// The elements of `rows_of` at `positions`, and those, with the axis back in its place.
Item picked(Call& call, Value positions, bool keeps_axis = true) {
  GraphBuilder& builder = call.builder;
  const auto restored = [&](Value rows) {
    if (!keeps_axis || call.self()->rank() == 0) return drop_axes(builder, rows, {rows->rank() - 1});
    return move_axis(builder, rows, -1, call.axis("dim", rows->rank(), -1));
  };
  return list_of({restored(take_along(builder, rows_of(call), -1, positions)), restored(positions)});
}

Term order_of(const Term& rows, bool descending = false) {
  return rows.with(rows.builder().add(op::Sort{descending}, {rows}));
}

Term is_nan(const Term& x) {
  return is_float(x->dtype()) ? x.map(MapOp::IsNan)
                              : x.with(x.builder().full(x->shape(), false, DType::Bool));
}

Item sort(Call& call) {
  call.ignore({"stable"});
  return picked(call, order_of(rows_of(call), call.flag("descending")));
}

Item argsort(Call& call) { return sort(call).as<std::vector<Item>>()->at(1); }

Item top_k(Call& call) {
  call.ignore({"sorted"});
  const Size count = call.self()->rank() == 0 ? min(call.size("k") + 1, 1) : call.size("k");
  return picked(call,
                sort_along(call.builder, rows_of(call), -1, call.flag("largest", true), count).positions);
}

Item kth_value(Call& call) {
  const Size rank = call.size("k");
  call.require(both(less(0, rank), at_most(rank, rows_of(call)->size(-1))));
  return picked(call, call.builder.slice(order_of(rows_of(call)), -1, rank - 1, 1), call.flag("keepdim"));
}

/// The position of each row's lower median; or of its first NaN, unless those are skipped.
Value median_position(const Term& rows, bool skips_nan) {
  GraphBuilder& builder = rows.builder();
  const Term total = rows.with(builder.size_value(rows->size(-1)));
  const Term numbers = rows.with(builder.reduce(ReduceOp::Sum, (~is_nan(rows)).to(DType::Int64), {-1}));
  const Term middle = (numbers - 1.0).map(MapOp::Max, 0) / 2.0;
  return take_along(builder, order_of(rows), -1,
                    skips_nan ? middle : where(numbers < total, numbers, middle));
}

template <bool skips_nan>
Item median(Call& call) {
  GraphBuilder& builder = call.builder;
  if (call.has("dim")) return picked(call, median_position(rows_of(call), skips_nan), call.flag("keepdim"));
  const Term all(builder, flatten(builder, call.self()));
  if (all->size(0) == 0 && is_float(all->dtype()))
    return {Value(all.like(std::numeric_limits<double>::quiet_NaN()))};
  return {builder.reshape(builder.gather(all, {median_position(all, skips_nan)}), {})};
}

/// The last position of the least of the commonest values.
Item mode(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term order = order_of(rows_of(call));
  const Term sorted = order.with(take_along(builder, rows_of(call), -1, order));
  const int last = order->rank() - 1;
  const Term place = order.with(builder.iota(order->shape(), last));
  const Term is_start =
      sorted != sorted.with(take_along(builder, sorted, -1, (place - 1.0).map(MapOp::Max, 0)));
  const Term run = place - place.with(builder.scan(ReduceOp::Max, where(is_start, place, place.like(0)), -1));
  return picked(call, take_along(builder, order, -1, arg_reduce(builder, ReduceOp::Max, run, last)),
                call.flag("keepdim"));
}

template <ReduceOp op>
Item running_extreme(Call& call) {
  const Term rows = rows_of(call);
  const Term is_record = (rows == rows.with(call.builder.scan(op, rows, -1))) | is_nan(rows);
  const Term place = rows.with(call.builder.iota(rows->shape(), rows->rank() - 1));
  return picked(call, call.builder.scan(ReduceOp::Max, where(is_record, place, place.like(0)), -1));
}

Value search(Call& call) {
  call.ignore({"out_int32"});
  const std::string_view name = call.has("boundaries") ? "boundaries" : "sorted_sequence";
  const DType dtype = call.promoted({name, "self"});
  Value sorted = call.operand(name, dtype);
  if (call.has("sorter")) sorted = take_along(call.builder, sorted, -1, call.tensor("sorter"));
  const std::string side = call.text("side");
  const bool right = call.flag("right") || side == "right";
  return call.builder.cast(search_sorted(call.builder, sorted, call.stored("self", dtype), right),
                           call.result_dtype());
}

/// [count, rank], of row-major positions in `self`.
Term coordinates(Call& call, Value positions) {
  GraphBuilder& builder = call.builder;
  const Value column = unsqueeze(builder, positions, 1);
  const Shape& shape = call.self()->shape();
  return {builder, shape.empty() ? builder.slice(column, 1, 0, 0)
                                 : builder.concat(unravel(builder, column, shape), 1)};
}

Value nonzero(Call& call) {
  return coordinates(call, true_positions(call.builder, call.operand("self", DType::Bool)));
}

Value nonzero_static(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term positions(builder,
                       true_positions(builder, call.operand("self", DType::Bool), call.size("size")));
  const Term is_found = positions < positions.with(builder.size_value(element_count(call.self()->shape())));
  return where(is_found.with(unsqueeze(builder, is_found, 1)), coordinates(call, positions),
               positions.with(builder.size_value(call.size("fill_value", -1))));
}

Value masked_select(Call& call) {
  GraphBuilder& builder = call.builder;
  const Shape shape = builder.broadcast_shape(call.self()->shape(), call.tensor("mask")->shape());
  return builder.gather(
      flatten(builder, builder.broadcast(call.self(), shape)),
      {true_positions(builder, builder.broadcast(call.operand("mask", DType::Bool), shape))});
}

template <DistinctOrder order>
Item unique(Call& call) {
  GraphBuilder& builder = call.builder;
  call.ignore({"sorted"});
  const bool has_axis = call.has("dim");
  const Value x = has_axis ? at_least_vector(builder, call.self()) : flatten(builder, call.self());
  const int axis = call.axis("dim", x->rank(), 0);
  const Distinct distinct = find_distinct(builder, move_axis(builder, x, axis, 0), order, false);
  std::vector<Item> results{{take(builder, x, axis, distinct.firsts)}, {}, {}};
  if (call.flag("return_inverse"))
    results[1] = {has_axis ? distinct.inverse : builder.reshape(distinct.inverse, call.self()->shape())};
  if (call.flag("return_counts")) results[2] = {distinct.counts};
  results.resize(call.result_count());
  return {results};
}

constexpr Lowering table[] = {
    {"aten._unique", unique<DistinctOrder::Sorted>},
    {"aten._unique2", unique<DistinctOrder::Sorted>},
    {"aten.argsort", argsort},
    {"aten.bucketize", search},
    {"aten.cummax", running_extreme<ReduceOp::Max>},
    {"aten.cummin", running_extreme<ReduceOp::Min>},
    {"aten.kthvalue", kth_value},
    {"aten.masked_select", masked_select},
    {"aten.median", median<false>},
    {"aten.mode", mode},
    {"aten.nanmedian", median<true>},
    {"aten.nonzero", nonzero},
    {"aten.nonzero_static", nonzero_static},
    {"aten.searchsorted", search},
    {"aten.sort", sort},
    {"aten.topk", top_k},
    {"aten.unique_consecutive", unique<DistinctOrder::Consecutive>},
    {"aten.unique_dim", unique<DistinctOrder::Sorted>},
    {"aten.unique_dim_consecutive", unique<DistinctOrder::Consecutive>},
};

}  // namespace

std::span<const Lowering> ordering_lowerings() { return table; }

}  // namespace roost::aten
