#pragma once

#include <optional>
#include <vector>

#include "roost/graph_builder.h"

/// Moving and picking elements, in the forms that model formats share. Axes may be negative.
namespace roost::frontend {

Value unsqueeze(GraphBuilder& builder, Value x, int64_t axis);
/// Removes axes of size 1. They are not negative.
Value drop_axes(GraphBuilder& builder, Value x, const std::vector<int>& axes);
Value move_axis(GraphBuilder& builder, Value x, int from, int to);
/// Joins the axes in [first, end) into one.
Value merge_axes(GraphBuilder& builder, Value x, int first, int end);
/// Puts `sizes` in the place of one axis.
Value split_axis(GraphBuilder& builder, Value x, int axis, const Shape& sizes);
/// A reshape in which one size may be -1, to take what the others leave.
Value reshape_inferring(GraphBuilder& builder, Value x, Shape shape);
Value flip(GraphBuilder& builder, Value x, int axis);
/// Repeats all of `x` `counts[axis]` times along each axis.
Value tile(GraphBuilder& builder, Value x, const Shape& counts);

/// A position that counts from the end if it is negative, as one that counts from the front.
Size from_front(const Size& position, const Size& extent);
/// The same for a tensor of positions. The result is Int64.
Value from_front(GraphBuilder& builder, Value positions, const Size& extent);

/// The largest of `positions`, if they count upward in a way that sizes alone decide.
std::optional<Size> last_position(Value positions);

/// The positions that Python's `start:end:step` takes from an axis, for a positive step.
struct SliceBounds {
  Size start;
  Size length;
};
SliceBounds slice_bounds(const Size& extent, const Size& start, const Size& end, int64_t step);

/// Consecutive parts, which have to make up the whole axis.
std::vector<Value> split(GraphBuilder& builder, Value x, int axis, const Shape& lengths);

/// As NumPy's take: the axes of `indices` stand in the place of `axis`.
Value take(GraphBuilder& builder, Value x, int axis, Value indices);
/// The result has the shape of `indices`, which replace the position along `axis`.
Value take_along(GraphBuilder& builder, Value x, int axis, Value indices);

/// Int64 [count]: start, start + step, ...
Value progression(GraphBuilder& builder, const Size& count, const Size& start = 0, const Size& step = 1);
/// Keeps the last two axes on and above, or on and below, a diagonal, and zeroes the rest.
Value triangle(GraphBuilder& builder, Value x, const Size& diagonal, bool upper);

enum class Border : uint8_t { Reflect, Replicate, Wrap };
/// Extends an axis with its own elements. A negative amount shortens it.
Value pad_with_border(GraphBuilder& builder, Value x, int axis, const Size& before, const Size& after,
                      Border border);

}  // namespace roost::frontend
