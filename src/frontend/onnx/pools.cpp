#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/convolution.h"
#include "frontend/onnx/quantized.h"
#include "frontend/onnx/table.h"
#include "frontend/pooling.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Pooling windows_on(Call& call, const Term& x) {
  const Slidings slidings = read_slidings(call, x, call.integers("kernel_shape"));
  return {x, slidings, call.flag("ceil_mode") && !call.text("auto_pad", "").starts_with("SAME")};
}

Pooling sliding_windows(Call& call) { return windows_on(call, call.tensor(0)); }

Pooling one_window(Call& call) {
  const Term x = call.tensor(0);
  if (x->rank() < 3) fail<FormatError>("expected an image [N, C, ...], found {}", to_string(x->shape()));
  return {x, Shape(x->rank() - 2, 1)};
}

template <Pooling (*windows)(Call&)>
Value average(Call& call) {
  return windows(call).mean(call.flag("count_include_pad")).to(call.tensor(0)->dtype());
}

template <Pooling (*windows)(Call&)>
Value norm(Call& call) {
  const double order = call.opset() < 2 ? call.real("p", 2) : static_cast<double>(call.integer("p", 2));
  if (!(order > 0)) fail<FormatError>("expected a positive p, found {}", order);
  return windows(call).norm(order).to(call.tensor(0)->dtype());
}

Value average_quantized(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = dequantize(call.tensor(0), per_tensor(call, 1));
  const int channels = call.flag("channels_last") ? -1 : 1;
  const Term mean =
      windows_on(call, x.with(move_axis(builder, x, channels, 1))).mean(call.flag("count_include_pad"));
  return quantize(x.with(move_axis(builder, mean, 1, channels)), per_tensor(call, 3),
                  call.tensor(0)->dtype());
}

Value global_maximum(Call& call) { return one_window(call).maximum(); }

Values maximum(Call& call) {
  GraphBuilder& builder = call.builder;
  const Pooling pooling = sliding_windows(call);
  const bool is_column_major = call.flag("storage_order");
  if (!call.wants(1)) return {pooling.maximum()};

  const Shape shape = call.tensor(0)->shape();
  op::Iota numbers{shape, 0, dense_strides(shape)};
  Value places = pooling.place_of_maximum(builder.add(numbers));
  if (is_column_major) {
    for (size_t axis = 2; axis < shape.size(); ++axis)
      numbers.steps[axis] = element_count(std::span(shape).subspan(2, axis - 2));
    places = builder.gather(builder.reshape(builder.add(numbers), {element_count(shape)}), {places});
  }
  return {pooling.maximum(), places};
}

/// The indices count through the whole of the result.
Value max_unpool(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  Shape shape = x->shape();
  int axis = 2;
  for (const Sliding& sliding : read_slidings(call, x, call.integers("kernel_shape"))) {
    shape[axis] = (shape[axis] - 1) * sliding.stride + sliding.span() - sliding.before - sliding.after;
    ++axis;
  }
  if (call.has(2)) shape = call.sizes(2);
  if (std::ssize(shape) != x->rank())
    fail<FormatError>("expected an output_shape of rank {}, found {}", x->rank(), to_string(shape));
  return unpool(builder, x, call.tensor(1), shape);
}

constexpr Lowering table[] = {
    {"AveragePool", average<sliding_windows>},
    {"GlobalAveragePool", average<one_window>},
    {"GlobalLpPool", norm<one_window>},
    {"GlobalMaxPool", global_maximum},
    {"LpPool", norm<sliding_windows>},
    {"MaxPool", maximum},
    {"MaxUnpool", max_unpool},
    {"com.microsoft.QLinearAveragePool", average_quantized},
};

}  // namespace

std::span<const Lowering> pool_lowerings() { return table; }

}  // namespace roost::onnx
