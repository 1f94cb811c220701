#include "passes/align_channels.h"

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
  int64_t channels = x->size(-1).constant();
  std::vector<AxisReads> reads(axes);
  Shape image = x->shape();
  Shape filter = weights->shape();
  Shape split(filter.end() - 2, filter.end());
  for (int axis = axes; axis-- > 0;) {
    op::WindowAxis& window = conv.window[axis];
    const op::WindowAxis joined = split_window(window, image[axis + 1], alignment / channels);
    reads[axis] = window_reads(builder, joined, image[axis + 1]);
    weights = builder.pad(weights, axis, 0, window.size * joined.size - filter[axis], 0.0);
    split.insert(split.begin(), {window.size, joined.size});
    image[axis + 1] = joined.length;
    filter[axis] = window.size;
    channels *= joined.size;
  }
  // [(left, joined)..., C, O] -> [left..., joined..., C, O]
  std::vector<int> order(split.size());
  for (int axis = 0; axis < std::ssize(order); ++axis)
    order[axis] = axis < 2 * axes ? axis % axes * 2 + axis / axes : axis;
  image.back() = filter[axes] = channels;
  const Size missing = mod(-channels, alignment);
  x = builder.pad(builder.reshape(gather_windows(builder, x, 1, reads, 0.0), image), -1, 0, missing, 0.0);
  weights = builder.reshape(builder.transpose(builder.reshape(weights, split), order), filter);
  weights = builder.pad(weights, -2, 0, missing, 0.0);
}

}  // namespace roost
