#pragma once

#include <optional>

#include "roost/graph_builder.h"

/// Sorting, searching and scattering, in the forms that model formats share. Axes may be negative.
namespace roost::frontend {

/// All the elements as a vector.
Value flatten(GraphBuilder& builder, Value x);

struct Sorted {
  Value values;
  Value positions;
};
/// Stable, with NaN as the greatest. With a `count`, only that many are kept from the front.
Sorted sort_along(GraphBuilder& builder, Value x, int axis, bool descending,
                  const std::optional<Size>& count = std::nullopt);

/// For each of `values` [..., M], how many of `sorted` [..., N] are less, or no greater if `right`.
/// A `sorted` of rank 1 serves values of any shape.
Value search_sorted(GraphBuilder& builder, Value sorted, Value values, bool right);

/// Puts `updates` where `take_along` would read. `updates` may be larger than `indices`, or of rank 0.
Value scatter_along(GraphBuilder& builder, Value x, int axis, Value indices, Value updates,
                    std::optional<ReduceOp> fold = std::nullopt);

/// The fold that does on `dtype` what `op` does on numbers: on Bool a sum is "any" and a product "all".
ReduceOp fold_for(ReduceOp op, DType dtype);

/// The row-major positions at which a Bool tensor is true. Each call measures how many there are.
Value true_positions(GraphBuilder& builder, Value mask);
/// The same with a given length. Those past the last true element are the mask's element count.
Value true_positions(GraphBuilder& builder, Value mask, const Size& count);
/// Row-major positions in `shape`, as one position for each axis.
std::vector<Value> unravel(GraphBuilder& builder, Value positions, const Shape& shape);

/// The distinct slices along the first axis.
struct Distinct {
  /// Where each first occurs.
  Value firsts;
  /// For each slice of the operand, which of them it is.
  Value inverse;
  Value counts;
};
enum class DistinctOrder : uint8_t { Sorted, FirstOccurrence, Consecutive };
/// A slice has a fixed number of elements. `Consecutive` joins only neighbours. NaN differs from itself
/// unless `joins_nan`.
Distinct find_distinct(GraphBuilder& builder, Value x, DistinctOrder order, bool joins_nan);

}  // namespace roost::frontend
