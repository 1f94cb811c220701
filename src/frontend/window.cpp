#include "frontend/window.h"

#include <algorithm>

#include "core/fail.h"

namespace roost::frontend {

void check_slidings(const Slidings& slidings) {
  constexpr int64_t most = GraphBuilder::largest_size;
  for (const Sliding& sliding : slidings) {
    const auto [least, largest] = std::minmax({sliding.size, sliding.stride, sliding.dilation});
    if (least < 1 || largest > most) {
      fail<FormatError>("expected a window's size, stride and dilation in [1, {}], found {}, {} and {}", most,
                        sliding.size, sliding.stride, sliding.dilation);
    }
  }
}

op::WindowAxis slide(GraphBuilder& builder, const Sliding& sliding, const Size& extent, bool rounds_up) {
  check_slidings({sliding});
  Size room = extent + sliding.before + sliding.after - sliding.span();
  // No window may start in the padding at the end.
  if (rounds_up) room = min(room + sliding.stride - 1, max(room, extent + sliding.before - 1));
  builder.require({room, Requirement::Test::NonNegative,
                   fmt::format("a window of {} to fit in the padded size {}", sliding.span(),
                               to_string(extent + sliding.before + sliding.after))});
  return {sliding.size, sliding.stride, sliding.dilation, sliding.before,
          floor_div(room, sliding.stride) + 1};
}

std::vector<op::WindowAxis> slide(GraphBuilder& builder, const Slidings& slidings, const Shape& shape,
                                  bool rounds_up) {
  if (shape.size() < slidings.size())
    fail<FormatError>("expected {} axes of space, found the shape {}", slidings.size(), to_string(shape));
  std::vector<op::WindowAxis> window;
  auto extent = shape.end() - std::ssize(slidings);
  for (const Sliding& sliding : slidings) window.push_back(slide(builder, sliding, *extent++, rounds_up));
  return window;
}

Value conform(GraphBuilder& builder, Value x, const Shape& shape, const std::string& name) {
  if (x->shape() == shape) return x;
  const std::string expectation =
      fmt::format("{} to have the shape {}, not {}", name, to_string(shape), to_string(x->shape()));
  if (x->rank() != std::ssize(shape)) fail<FormatError>("expected {}", expectation);
  for (int axis = 0; axis < x->rank(); ++axis)
    builder.require({x->size(axis) - shape[axis], Requirement::Test::Zero, expectation});
  return builder.reshape(x, shape);
}

}  // namespace roost::frontend
