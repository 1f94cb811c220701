#pragma once

#include <optional>
#include <vector>

#include "roost/graph.h"
#include "target/kernel.h"

namespace roost {

/// A position in a tensor, in terms of a kernel's index variables.
using Coordinates = std::vector<Size>;

/// Index variable i for each axis i.
Coordinates index_variables(const Shape& extents);

/// The row-major offset of a position, and the position at such an offset.
Size flatten(const Coordinates& position, const Shape& shape);
Coordinates unflatten(Size offset, const Shape& shape);

/// Where a view reads its operand to give the element at `position`.
Coordinates operand_position(const Node& view, const Coordinates& position);

/// `value` as strides over `base`, which lies under its views, if strides can express it.
std::optional<View> strided_view(Value value, Value base);

}  // namespace roost
