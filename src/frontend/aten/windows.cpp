#include "frontend/aten/windows.h"

#include "core/fail.h"

namespace roost::aten {

Shape per_axis(Call& call, std::string_view name, size_t count, std::optional<Size> fallback) {
  Shape values = fallback && !call.has(name) ? Shape{} : call.sizes(name);
  if (values.empty() && fallback) values = {*fallback};
  if (values.size() == 1) values.resize(count, Size(values[0]));
  if (values.size() != count)
    fail<FormatError>("expected {} values in '{}', found {}", count, name, values.size());
  return values;
}

frontend::Slidings read_slidings(Call& call, const Shape& sizes, bool tiles) {
  const size_t axes = sizes.size();
  const bool is_named = call.has("padding") && call.item("padding").as<std::string>() != nullptr;
  const Shape strides = tiles && call.list("stride").empty() ? sizes : per_axis(call, "stride", axes, 1);
  const Shape dilations = per_axis(call, "dilation", axes, 1);
  const Shape pads = is_named ? Shape(axes) : per_axis(call, "padding", axes, 0);
  frontend::Slidings slidings;
  for (size_t axis = 0; axis < axes; ++axis) {
    frontend::Sliding sliding{sizes[axis].constant(), strides[axis].constant(), dilations[axis].constant(),
                              pads[axis], pads[axis]};
    if (is_named && call.text("padding") == "same") {
      sliding.before = (sliding.span() - 1) / 2;
      sliding.after = sliding.span() / 2;
    }
    slidings.push_back(sliding);
  }
  return slidings;
}

}  // namespace roost::aten
