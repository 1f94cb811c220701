#include "passes/align_channels.h"

#include <algorithm>

#include "ir/windows.h"

namespace roost {
namespace {

/// Splits the window along one axis in two. Gives the part that is to join the channels, which has at most
/// `room` places, and leaves the rest in `window`.
op::WindowAxis split_window(op::WindowAxis& window, const Size& extent, int64_t room) {
  op::WindowAxis joined = window;
  if (window.size <= room) {
    window = {.length = window.length};
  } else if (window.stride > 1 && window.stride <= room && window.dilation == 1) {
    window = {.size = ceil_div(window.size, window.stride).constant(), .length = window.length};
    joined.size = joined.stride;
    joined.length = window.length + window.size - 1;
  } else {
    joined = {.length = extent};
  }
  return joined;
}

}  // namespace

void align_channels(GraphBuilder& builder, op::Conv& conv, Value& x, Value& weights, int64_t alignment) {
  const int axes = static_cast<int>(conv.window.size());
  const int64_t channels = x->size(-1).constant();
  int64_t pixel = channels;
  while (alignment % pixel != 0 && pixel % alignment != 0) ++pixel;
  const int64_t room = std::max<int64_t>(alignment / pixel, 1);
  int64_t places = 1;
  std::vector<AxisReads> reads(axes);
  Shape image = x->shape();
  Shape filter = weights->shape();
  Shape split(filter.end() - 2, filter.end());
  for (int axis = axes; axis-- > 0;) {
    op::WindowAxis& window = conv.window[axis];
    const op::WindowAxis joined = split_window(window, image[axis + 1], room / places);
    reads[axis] = window_reads(builder, joined, image[axis + 1]);
    weights = builder.pad(weights, axis, 0, window.size * joined.size - filter[axis], 0.0);
    split.insert(split.begin(), {window.size, joined.size});
    image[axis + 1] = joined.length;
    filter[axis] = window.size;
    places *= joined.size;
  }
  // [(left, joined)..., C, O] -> [left..., joined..., C, O]
  std::vector<int> order(split.size());
  for (int axis = 0; axis < std::ssize(order); ++axis)
    order[axis] = axis < 2 * axes ? axis % axes * 2 + axis / axes : axis;
  weights = builder.transpose(builder.reshape(weights, split), order);
  // With the channels on an axis of their own, a kernel finds each pixel once.
  const auto padded = [&](Value tensor, Shape shape, int axis) {
    shape.insert(shape.begin() + axis, places);
    tensor = builder.pad(builder.reshape(tensor, shape), axis + 1, 0, pixel - channels, 0.0);
    shape.erase(shape.begin() + axis);
    shape[axis] = pixel * room;
    return builder.reshape(builder.pad(tensor, axis, 0, room - places, 0.0), shape);
  };
  x = padded(gather_windows(builder, x, 1, reads, 0.0), image, axes + 1);
  weights = padded(weights, filter, axes);
}

}  // namespace roost
