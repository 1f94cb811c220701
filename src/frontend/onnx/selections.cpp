#include <limits>

#include "core/fail.h"
#include "frontend/elimination.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"
#include "frontend/ordering.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// Numbers that compare as the elements do.
Value keys_of(const Term& x) {
  if (!is_opaque(x->dtype())) return x;
  if (x->dtype() != DType::UInt64) fail<UnsupportedError>("Roost does not sort {}", to_string(x->dtype()));
  GraphBuilder& builder = x.builder();
  return builder.map(MapOp::Xor, builder.bitcast(x, DType::Int64), std::numeric_limits<int64_t>::min());
}

Values top_k(Call& call) {
  call.ignore({"sorted"});
  const Term x = call.tensor(0);
  const int axis = call.axis("axis", x->rank(), -1);
  const Size count = call.opset() < 10 ? call.integer("k") : call.size(1);
  if (count.upper_bound() < 0) fail<FormatError>("k: expected 0 or more, found {}", to_string(count));
  const Value positions =
      sort_along(call.builder, keys_of(x), axis, call.flag("largest", true), count).positions;
  return {take_along(call.builder, x, axis, positions), positions};
}

Value non_zero(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value given = call.tensor(0);
  const Value x =
      given->dtype() == DType::UInt64 ? builder.bitcast(given, DType::Int64) : keys_of(call.tensor(0));
  const Value positions = unsqueeze(builder, true_positions(builder, builder.cast(x, DType::Bool)), 0);
  return x->rank() == 0 ? builder.slice(positions, 0, 0, 0)
                        : builder.concat(unravel(builder, positions, x->shape()), 0);
}

Value compress(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.has("axis") ? Value(call.tensor(0)) : flatten(builder, call.tensor(0));
  const int axis = call.axis("axis", x->rank(), 0);
  const Value condition = call.tensor(1);
  if (condition->rank() != 1 || condition->dtype() != DType::Bool)
    fail<FormatError>("condition: expected a vector of bools, found {}", to_string(condition->type));
  return take(
      builder, x, axis,
      true_positions(builder, builder.slice(condition, 0, 0, min(condition->size(0), x->size(axis)))));
}

Values unique(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = call.has("axis") ? call.tensor(0) : Term(builder, flatten(builder, call.tensor(0)));
  const int axis = call.axis("axis", x->rank(), 0);
  const Value slices = move_axis(builder, keys_of(x), axis, 0);
  const Size width = call.fixed(element_count(std::span(slices->shape()).subspan(1)));
  const Distinct distinct =
      find_distinct(builder, builder.reshape(slices, {slices->size(0), width}),
                    call.flag("sorted", true) ? DistinctOrder::Sorted : DistinctOrder::FirstOccurrence, true);
  return {take(builder, x, axis, distinct.firsts), distinct.firsts, distinct.inverse, distinct.counts};
}

Value non_max_suppression(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term boxes = call.tensor(0).to(DType::Float32);
  const Term scores = call.tensor(1).to(DType::Float32);
  if (boxes->rank() != 3 || scores->rank() != 3) {
    fail<FormatError>("expected boxes and scores of rank 3, found {} and {}", to_string(boxes->shape()),
                      to_string(scores->shape()));
  }
  for (const Size& difference :
       {boxes->size(0) - scores->size(0), boxes->size(1) - scores->size(2), boxes->size(2) - 4})
    builder.require(
        {difference, Requirement::Test::Zero, "boxes [batch, count, 4] and scores [batch, classes, count]"});
  const auto number = [&](int input, DType dtype) {
    return Term(builder, call.has(input) ? builder.reshape(call.tensor(input), {}) : builder.size_value(0))
        .to(dtype);
  };

  const Term first = boxes.with(builder.slice(boxes, 2, 0, 2));
  const Term second = boxes.with(builder.slice(boxes, 2, 2, 2));
  const Value corners =
      call.flag("center_point_box")
          ? builder.concat({first - second * 0.5, first + second * 0.5}, 2)
          : builder.concat({first.map(MapOp::Min, second), first.map(MapOp::Max, second)}, 2);
  const Sorted ranked = sort_along(builder, scores, 2, true);
  Term candidates = boxes.with(ranked.positions);
  if (call.has(4))
    candidates =
        where(boxes.with(ranked.values) > number(4, DType::Float32), candidates, candidates.like(-1));
  const Size kept = builder.unknown_size(min(element_count(scores->shape()), GraphBuilder::largest_size));
  return builder.control({"suppress_overlaps", {{DType::Int64, {kept, 3}}}},
                         {corners, candidates, number(2, DType::Int64), number(3, DType::Float32)})[0];
}

Value reverse_sequence(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  const int batch_axis = call.axis("batch_axis", x->rank(), 1);
  const int time_axis = call.axis("time_axis", x->rank(), 0);
  if (batch_axis + time_axis != 1)
    fail<FormatError>("expected 0 and 1 for batch_axis and time_axis, found {} and {}", batch_axis,
                      time_axis);
  const Shape grid{x->size(0), x->size(1)};
  Shape spread{1, 1};
  spread[batch_axis] = grid[batch_axis];
  const Term length = Term(builder, builder.reshape(call.tensor(1), spread)).to(DType::Int64);
  const Term time(builder, builder.iota(grid, time_axis));
  std::vector<Value> indices(2, builder.iota(grid, batch_axis));
  indices[time_axis] = where(time < length, length - time - 1.0, time);
  return builder.gather(x, indices);
}

Value det(Call& call) { return determinant(call.builder, call.tensor(0)); }

constexpr Lowering table[] = {
    {"Compress", compress},
    {"Det", det},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", non_zero},
    {"ReverseSequence", reverse_sequence},
    {"TopK", top_k},
    {"Unique", unique},
};

}  // namespace

std::span<const Lowering> selection_lowerings() { return table; }

}  // namespace roost::onnx
