#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/aten/windows.h"
#include "frontend/convolution.h"
#include "frontend/indexing.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Value convolve_either_way(Call& call, bool is_transposed) {
  GraphBuilder& builder = call.builder;
  call.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  const Value weights = call.tensor("weight");
  if (!is_static(weights->shape())) fail<UnsupportedError>("with weights whose shape varies");
  if (weights->rank() < 3)
    fail<FormatError>("expected weights of rank 3 or more, found {}", to_string(weights->shape()));
  // Under autocast the operands have other dtypes than the result.
  const DType dtype = call.result_dtype();
  const bool is_batched = call.tensor("input")->rank() == weights->rank();
  const Value x = is_batched ? call.tensor("input") : unsqueeze(builder, call.tensor("input"), 0);

  Convolution convolution{read_slidings(call, Shape(weights->shape().begin() + 2, weights->shape().end())),
                          call.integer("groups", 1)};
  const Shape extra = per_axis(call, "output_padding", convolution.slidings.size(), 0);
  for (size_t axis = 0; is_transposed && axis < extra.size(); ++axis)
    convolution.slidings[axis].after = convolution.slidings[axis].after - extra[axis];
  const Value y = (is_transposed ? convolve_transposed : convolve)(builder, builder.cast(x, dtype),
                                                                   builder.cast(weights, dtype),
                                                                   call.optional_tensor("bias"), convolution);
  return is_batched ? y : drop_axes(builder, y, {0});
}

Value convolution(Call& call) { return convolve_either_way(call, call.flag("transposed")); }
Value transposed_convolution(Call& call) { return convolve_either_way(call, true); }

Value unfold_image(Call& call) {
  return image_to_columns(call.builder, call.self(), read_slidings(call, per_axis(call, "kernel_size", 2)));
}

Value fold_image(Call& call) {
  return columns_to_image(call.builder, call.self(), per_axis(call, "output_size", 2),
                          read_slidings(call, per_axis(call, "kernel_size", 2)));
}

/// Sees the last three axes as `split`, reorders those, and sees the result as `merged`.
Value shuffle(Call& call, const Shape& split, const std::vector<int>& order, const Shape& merged) {
  GraphBuilder& builder = call.builder;
  Shape shape(call.self()->shape().begin(), call.self()->shape().end() - 3);
  Shape parts{element_count(shape)};
  parts.insert(parts.end(), split.begin(), split.end());
  shape.insert(shape.end(), merged.begin(), merged.end());
  return builder.reshape(builder.transpose(builder.reshape(call.self(), parts), order), shape);
}

Value pixel_shuffle(Call& call) {
  const Value x = call.self();
  const int64_t factor = call.integer("upscale_factor");
  const Size channels = floor_div(x->size(-3), factor * factor);
  return shuffle(call, {channels, factor, factor, x->size(-2), x->size(-1)}, {0, 1, 4, 2, 5, 3},
                 {channels, x->size(-2) * factor, x->size(-1) * factor});
}

Value pixel_unshuffle(Call& call) {
  const Value x = call.self();
  const int64_t factor = call.integer("downscale_factor");
  const Size height = floor_div(x->size(-2), factor);
  const Size width = floor_div(x->size(-1), factor);
  return shuffle(call, {x->size(-3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                 {x->size(-3) * factor * factor, height, width});
}

constexpr Lowering table[] = {
    {"aten._convolution", convolution},
    {"aten.col2im", fold_image},
    {"aten.conv1d", convolution},
    {"aten.conv2d", convolution},
    {"aten.conv3d", convolution},
    {"aten.conv_transpose1d", transposed_convolution},
    {"aten.conv_transpose2d", transposed_convolution},
    {"aten.conv_transpose3d", transposed_convolution},
    {"aten.convolution", convolution},
    {"aten.im2col", unfold_image},
    {"aten.pixel_shuffle", pixel_shuffle},
    {"aten.pixel_unshuffle", pixel_unshuffle},
};

}  // namespace

std::span<const Lowering> convolution_lowerings() { return table; }

}  // namespace roost::aten
