#include "backends/cpu/windows.h"

namespace roost::cpu {

Windows::Windows(const op::Conv& conv, const Extents& image, std::span<const int64_t> symbols)
    : channels_(image.back()), group_channels_(channels_ / conv.groups) {
  for (size_t i = 0; i < conv.window.size(); ++i) {
    const op::WindowAxis& axis = conv.window[i];
    axes_[most_axes - conv.window.size() + i] = {image[i + 1],
                                                 axis.size,
                                                 axis.stride,
                                                 axis.dilation,
                                                 axis.before.evaluate(symbols),
                                                 axis.length.evaluate(symbols)};
  }
}

Windows::Run Windows::run_at(int64_t row, int64_t end) const {
  Run run{row, 1, row};
  const Axis& width = axes_.back();
  const int64_t in_line = width.length - row % width.length;
  for (size_t i = most_axes; i-- > 0;) {
    run.origin[i] = run.image % axes_[i].length * axes_[i].stride - axes_[i].before;
    run.image /= axes_[i].length;
  }
  const int64_t room = width.extent - 1 - (width.size - 1) * width.dilation - run.origin.back();
  if (run.origin.back() >= 0 && room >= 0) run.rows = std::min({room / width.stride + 1, in_line, end - row});
  return run;
}

}  // namespace roost::cpu
