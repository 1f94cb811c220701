#pragma once

#include <string>
#include <vector>

#include "roost/graph_builder.h"

namespace roost::frontend {

/// A window's movement along one axis, as model formats state it.
struct Sliding {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Padding.
  Size before = 0;
  Size after = 0;

  /// From the first position that it reads to the last.
  int64_t span() const { return (size - 1) * dilation + 1; }
};
/// For the last axes of a tensor.
using Slidings = std::vector<Sliding>;

/// Throws FormatError unless sizes, strides and dilations are positive.
void check_slidings(const Slidings& slidings);

/// The places that the window takes along an axis. With `rounds_up` the last may overhang the padding.
op::WindowAxis slide(GraphBuilder& builder, const Sliding& sliding, const Size& extent,
                     bool rounds_up = false);
/// The same for each of the last axes of `shape`.
std::vector<op::WindowAxis> slide(GraphBuilder& builder, const Slidings& slidings, const Shape& shape,
                                  bool rounds_up = false);

/// `x` with exactly this shape. Sizes that are not the same already are required to be equal.
Value conform(GraphBuilder& builder, Value x, const Shape& shape, const std::string& name);

}  // namespace roost::frontend
