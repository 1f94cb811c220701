#include <algorithm>
#include <functional>

#include "core/fail.h"
#include "frontend/aten/subscripts.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/ordering.h"
#include "ir/operator_table.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// Scatters updates, which may be of rank 0, into data at the call's indices.
using Place = std::function<Value(Value data, Value updates, std::optional<ReduceOp> fold)>;

Place along_dim(Call& call) {
  return [&call](Value data, Value updates, std::optional<ReduceOp> fold) {
    GraphBuilder& builder = call.builder;
    const Value index = at_least_vector(builder, call.tensor("index"));
    const int axis = call.axis("dim", data->rank());
    if (element_count(index->shape()) == 0) return data;
    return builder.reshape(scatter_along(builder, at_least_vector(builder, data), axis, index, updates, fold),
                           data->shape());
  };
}

/// Whole slices, one for each index.
Place by_slices(Call& call, bool counts_from_end = false) {
  return [&call, counts_from_end](Value data, Value updates, std::optional<ReduceOp> fold) {
    GraphBuilder& builder = call.builder;
    const int axis = call.axis("dim", data->rank());
    const Value slices = move_axis(builder, at_least_vector(builder, data), axis, 0);
    const Value index = at_least_vector(builder, call.tensor("index"));
    const Value placed =
        builder.scatter(slices, updates->rank() == 0 ? updates : move_axis(builder, updates, axis, 0),
                        {counts_from_end ? from_front(builder, index, slices->size(0)) : index}, fold);
    return builder.reshape(move_axis(builder, placed, 0, axis), data->shape());
  };
}

ReduceOp fold_named(std::string_view name) {
  if (name == "sum" || name == "add" || name == "mean") return ReduceOp::Sum;
  if (name == "prod" || name == "multiply") return ReduceOp::Product;
  if (name != "amin" && name != "amax") fail<UnsupportedError>("with the reduction '{}'", name);
  return name == "amin" ? ReduceOp::Min : ReduceOp::Max;
}

/// As the call's `reduce` and `include_self` say.
Value reduced(Call& call, const Place& place, Value updates) {
  GraphBuilder& builder = call.builder;
  const DType dtype = call.self()->dtype();
  const std::string name = call.text("reduce");
  if (name.empty()) return place(call.self(), updates, std::nullopt);
  const ReduceOp fold = fold_for(fold_named(name), dtype);
  const bool includes_self = call.flag("include_self", true);
  const Value start = includes_self
                          ? call.self()
                          : place(call.self(), builder.constant(identity(fold, dtype), dtype), std::nullopt);
  const Term folded(builder, place(start, updates, fold));
  if (name != "mean") return folded;
  const Value ones = builder.full(start->shape(), int64_t{includes_self ? 1 : 0}, DType::Int64);
  const Term count = folded.with(place(ones, builder.size_value(1), ReduceOp::Sum)).map(MapOp::Max, 1);
  if (is_float(dtype)) return (folded.widened() / count.to(arithmetic_type(dtype))).to(dtype);
  return floor_divide(folded.to(DType::Int64), count).to(dtype);
}

ReduceOp sum_for(Call& call) { return fold_for(ReduceOp::Sum, call.self()->dtype()); }

Value scatter(Call& call) {
  return reduced(call, along_dim(call), call.stored(call.has("src") ? "src" : "value", call.self()->dtype()));
}
Value scatter_add(Call& call) { return along_dim(call)(call.self(), call.tensor("src"), sum_for(call)); }

Value index_reduce(Call& call) { return reduced(call, by_slices(call), call.tensor("source")); }
Value index_add(Call& call) {
  return by_slices(call)(call.self(), call.scaled(call.operand("source", call.self()->dtype()), "alpha"),
                         sum_for(call));
}
Value index_fill(Call& call) {
  return by_slices(call, true)(call.self(), call.stored("value", call.self()->dtype()), std::nullopt);
}

Value index_put(Call& call) {
  call.ignore({"unsafe"});
  const Term x(call.builder, call.self());
  const std::vector<Item> entries = call.list("indices");
  const auto is_whole_axis = [](const Item& entry) { return !entry.as<Value>(); };
  const auto entry = std::ranges::find_if_not(entries, is_whole_axis);
  const Term value = call.operand("values", x->dtype());
  const auto fold = call.flag("accumulate") ? std::optional(sum_for(call)) : std::nullopt;
  if (entry == entries.end() || !std::all_of(entry + 1, entries.end(), is_whole_axis) ||
      !is_mask(*entry->as<Value>()) || element_count(value->shape()) != 1) {
    return call.builder.reshape(Subscripts(call.builder, x, entries).write(value, fold), x->shape());
  }
  // One value under one mask needs no count of the places.
  Term mask = call.operand(*entry, DType::Bool);
  while (mask->rank() < x->rank() - (entry - entries.begin()))
    mask = x.with(unsqueeze(call.builder, mask, -1));
  const Term single = x.with(call.builder.reshape(value, {}));
  return where(mask, fold ? x.map(combiner(*fold), single) : single, x);
}

Value put(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value flat = flatten(builder, call.self());
  const Value placed =
      builder.scatter(flat, flatten(builder, call.tensor("source")),
                      {from_front(builder, flatten(builder, call.tensor("index")), flat->size(0))},
                      call.flag("accumulate") ? std::optional(sum_for(call)) : std::nullopt);
  return builder.reshape(placed, call.self()->shape());
}

Value masked_scatter(Call& call) {
  GraphBuilder& builder = call.builder;
  const Shape shape = builder.broadcast_shape(call.self()->shape(), call.tensor("mask")->shape());
  const Term mask(builder, builder.broadcast(call.operand("mask", DType::Bool), shape));
  const Term running = mask.with(
      builder.reshape(builder.scan(ReduceOp::Sum, flatten(builder, mask.to(DType::Int64)), 0), shape));
  // Behind the extra element, a source that is too short is a fault and an empty one is none.
  const Value source = builder.pad(flatten(builder, call.tensor("source")), 0, 1, 0, int64_t{0});
  return where(mask, mask.with(builder.gather(source, {running})), mask.with(call.self()));
}

Value diagonal_scatter(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.self();
  const int64_t offset = call.integer("offset", 0);
  const Value source = move_axis(builder, call.tensor("src"), -1, 0);
  const int rows = call.axis("dim1", x->rank(), 0);
  const int given_columns = call.axis("dim2", x->rank(), 1);
  const int columns = given_columns + (given_columns < rows ? 1 : 0);
  const Value placed = builder.scatter(move_axis(builder, move_axis(builder, x, rows, 0), columns, 1), source,
                                       {progression(builder, source->size(0), std::max<int64_t>(-offset, 0)),
                                        progression(builder, source->size(0), std::max<int64_t>(offset, 0))});
  return move_axis(builder, move_axis(builder, placed, 1, columns), 0, rows);
}

Value bincount(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term bins = call.operand("self", DType::Int64);
  const Term largest = bins.with(builder.reduce(ReduceOp::Max, bins, {0})).map(MapOp::Max, -1);
  const Size count =
      max(call.size("minlength", 0), builder.measure(largest + 1.0, {0, 1, GraphBuilder::largest_size})[0]);

  const DType dtype = call.result_dtype();

  const Term ones = call.has("weights") ? call.operand("weights", dtype) : bins.like(1).to(dtype);
  return builder.scatter(builder.full({count}, int64_t{0}, dtype), ones, {bins}, ReduceOp::Sum);
}

Value histc(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = Term(builder, flatten(builder, call.self())).widened();
  if (!is_float(x->dtype())) fail<UnsupportedError>("of integers");
  const int64_t bins = call.integer("bins", 100);
  Term low = x.like(call.real("min", 0));
  Term high = x.like(call.real("max", 0));
  if (call.real("min", 0) == call.real("max", 0)) {
    const Term least = x.with(builder.reduce(ReduceOp::Min, x, {0}));
    const Term most = x.with(builder.reduce(ReduceOp::Max, x, {0}));
    low = where(least == most, least - 1.0, least);
    high = where(least == most, most + 1.0, most);
  }
  const Term is_counted = (low <= x) & (x <= high);
  const Term bin =
      where(is_counted, (x - low) * static_cast<double>(bins) / (high - low), x.like(0)).to(DType::Int64);
  const Value counts =
      builder.scatter(builder.full({bins}, int64_t{0}, DType::Int64), is_counted.to(DType::Int64),
                      {bin.map(MapOp::Min, static_cast<double>(bins - 1))}, ReduceOp::Sum);
  return builder.cast(counts, call.result_dtype());
}

/// Only a backward pass needs the results after the first.
Item embedding_bag(Call& call) {
  GraphBuilder& builder = call.builder;
  call.ignore({"scale_grad_by_freq", "sparse"});
  const Term table = Term(builder, call.tensor("weight"));
  const Term ids = call.operand("indices", DType::Int64);
  const Term offsets = call.operand("offsets", DType::Int64);
  if (ids->rank() != 1) fail<UnsupportedError>("with indices of rank {}", ids->rank());
  const Size bags = offsets->size(0) - call.integer("include_last_offset", 0);
  const int64_t mode = call.integer("mode", 0);
  Term rows = table.with(builder.gather(table, {ids})).widened();
  if (call.has("per_sample_weights"))
    rows = rows * rows.with(unsqueeze(builder, call.operand("per_sample_weights", rows->dtype()), 1));

  // The bags count from 1, between two that take what belongs in none.
  Term bag = ids.with(search_sorted(builder, offsets, progression(builder, ids->size(0)), true));
  if (call.has("padding_idx")) {
    const Size padding = call.size("padding_idx");
    const bool is_wrapped = operator_name(call.target()) == "aten.embedding_bag";
    bag =
        where(ids == ids.with(builder.size_value(is_wrapped ? from_front(padding, table->size(0)) : padding)),
              bag.like(0), bag);
  }
  const auto fold = [&](const Term& parts, const Shape& shape, ReduceOp op) {
    const Value empty = builder.full(shape, identity(op, parts->dtype()), parts->dtype());
    return parts.with(builder.slice(builder.scatter(empty, parts, {bag}, op), 0, 1, bags));
  };
  const Term count = fold(rows.like(1), {bags + 2, 1}, ReduceOp::Sum);
  const Term folded = fold(rows, {bags + 2, table->size(1)}, mode == 2 ? ReduceOp::Max : ReduceOp::Sum);
  std::vector<Item> results(call.result_count());
  results.at(0) = {
      Value(where(count == 0.0, rows.like(0), mode == 1 ? folded / count : folded).to(table->dtype()))};
  return {results};
}

constexpr Lowering table[] = {
    {"aten._embedding_bag", embedding_bag},
    {"aten._embedding_bag_forward_only", embedding_bag},
    {"aten._index_put_impl", index_put},
    {"aten._unsafe_index_put", index_put},
    {"aten.bincount", bincount},
    {"aten.diagonal_scatter", diagonal_scatter},
    {"aten.embedding_bag", embedding_bag},
    {"aten.histc", histc},
    {"aten.index_add", index_add},
    {"aten.index_copy", index_reduce},
    {"aten.index_fill", index_fill},
    {"aten.index_put", index_put},
    {"aten.index_reduce", index_reduce},
    {"aten.masked_scatter", masked_scatter},
    {"aten.put", put},
    {"aten.scatter", scatter},
    {"aten.scatter_add", scatter_add},
    {"aten.scatter_reduce", scatter},
};

}  // namespace

std::span<const Lowering> scatter_lowerings() { return table; }

}  // namespace roost::aten
