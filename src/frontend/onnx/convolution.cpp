#include "frontend/onnx/convolution.h"

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"
#include "frontend/sampling.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// An attribute with `count` values, none of them negative.
std::vector<int64_t> per_axis(Call& call, std::string_view name, size_t count, int64_t fallback) {
  std::vector<int64_t> values = call.integers(name);
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count)
    fail<FormatError>("expected {} values in '{}', found {}", count, name, values.size());
  for (const int64_t value : values) {
    if (value < 0 || value > GraphBuilder::largest_size)
      fail<FormatError>("expected '{}' in [0, {}], found {}", name, GraphBuilder::largest_size, value);
  }
  return values;
}

/// Which end gets the odd unit of automatic padding, if there is any.
enum class Same : uint8_t { No, Upper, Lower };

Same read_same(Call& call, Slidings& slidings) {
  const std::string mode = call.text("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER") return Same::Upper;
  if (mode == "SAME_LOWER") return Same::Lower;
  if (mode == "VALID") {
    for (Sliding& sliding : slidings) sliding.before = sliding.after = 0;
  } else if (mode != "NOTSET" && !mode.empty()) {
    fail<FormatError>("expected auto_pad to be NOTSET, VALID, SAME_UPPER or SAME_LOWER, found '{}'", mode);
  }
  return Same::No;
}

void share_padding(Sliding& sliding, const Size& total, Same same) {
  sliding.before = same == Same::Upper ? floor_div(total, 2) : total - floor_div(total, 2);
  sliding.after = total - sliding.before;
}

Value with_fixed_shape(Call& call, Value x) {
  Shape shape = x->shape();
  for (Size& size : shape) size = call.fixed(size);
  return conform(call.builder, x, shape, "the weights");
}

std::vector<int64_t> window_sizes(Call& call, Value x, Value weights) {
  if (x->rank() < 3 || weights->rank() != x->rank()) {
    fail<FormatError>("expected an image [N, C, ...] and weights of the same rank, found {} and {}",
                      to_string(x->shape()), to_string(weights->shape()));
  }
  const std::vector<int64_t> sizes = evaluate(std::span(weights->shape()).subspan(2), {});
  if (call.integers("kernel_shape", sizes) != sizes)
    fail<FormatError>("expected kernel_shape to be that of the weights, {}", to_string(weights->shape()));
  return sizes;
}

Value bias_at(Call& call, int input) { return call.has(input) ? Value(call.parameter(input)) : nullptr; }

Value convolution(Call& call) { return convolve(call, call.tensor(0), call.parameter(1), bias_at(call, 2)); }

Value transposed_convolution(Call& call) {
  const Value x = call.tensor(0);
  const Value weights = with_fixed_shape(call, call.parameter(1));
  Slidings slidings = read_explicit_slidings(call, window_sizes(call, x, weights));
  const Same same = read_same(call, slidings);
  const std::vector<int64_t> extra = per_axis(call, "output_padding", slidings.size(), 0);
  std::vector<int64_t> lengths = call.integers("output_shape");
  if (std::ssize(lengths) == x->rank()) lengths.erase(lengths.begin(), lengths.begin() + 2);
  if (!lengths.empty() && lengths.size() != slidings.size())
    fail<FormatError>("expected {} values in 'output_shape', found {}", slidings.size(), lengths.size());

  for (int axis = 0; axis < std::ssize(slidings); ++axis) {
    Sliding& sliding = slidings[axis];
    const Size& extent = x->size(axis + 2);
    const Size whole = (extent - 1) * sliding.stride + sliding.span() + extra[axis];
    if (!lengths.empty() || same != Same::No) {
      const Size total = whole - (lengths.empty() ? extent * sliding.stride : lengths[axis]);
      // A result that is longer than the whole grows at its end.
      share_padding(sliding, max(total, 0), same);
      sliding.after = total - sliding.before;
    }
    sliding.after = sliding.after - extra[axis];
  }
  return convolve_transposed(call.builder, x, weights, bias_at(call, 2),
                             {slidings, call.integer("group", 1)});
}

/// Samples each place of each window, and then convolves the samples with a window of one.
Value deformable_convolution(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term image = call.tensor(0);
  const Value weights = with_fixed_shape(call, call.parameter(1));
  const Slidings slidings = read_explicit_slidings(call, window_sizes(call, image, weights));
  const std::vector<op::WindowAxis> window = slide(builder, slidings, image->shape());
  const int64_t axes = std::ssize(window);
  const int64_t groups = call.integer("group", 1);
  const int64_t offset_groups = call.integer("offset_group", 1);
  const int64_t channels = call.fixed(image->size(1));
  if (offset_groups < 1 || channels % offset_groups != 0)
    fail<FormatError>("expected an offset_group that divides the {} channels, found {}", channels,
                      offset_groups);

  // [N, offset groups, channels of one, size..., windows...]
  Shape shape{image->size(0), offset_groups, 1};
  Shape lengths;
  for (const op::WindowAxis& axis : window) {
    shape.emplace_back(axis.size);
    lengths.push_back(axis.length);
  }
  const Size places = element_count(std::span(shape).subspan(3));
  shape.insert(shape.end(), lengths.begin(), lengths.end());
  const auto with_channels = [&](const Size& count) {
    Shape stated{image->size(0), count};
    stated.insert(stated.end(), lengths.begin(), lengths.end());
    return stated;
  };
  Value offsets =
      conform(builder, call.tensor(2), with_channels(places * offset_groups * axes), "the offsets");
  offsets = split_axis(builder, image.with(offsets).widened(), 1, {places * offset_groups, axes});
  std::vector<Term> coordinates;
  for (int64_t axis = 0; axis < axes; ++axis) {
    op::Iota regular{shape, -window[axis].before, Shape(shape.size())};
    regular.steps[3 + axis] = window[axis].dilation;
    regular.steps[3 + axes + axis] = window[axis].stride;
    const Term offset = image.with(builder.reshape(builder.slice(offsets, 2, axis, 1), shape));
    coordinates.push_back(offset + image.with(builder.add(regular)).to(offset->dtype()));
  }
  op::Iota channel{shape, 0, Shape(shape.size())};
  channel.shape[2] = channel.steps[1] = channels / offset_groups;
  channel.steps[2] = 1;
  Term samples = sample(image, {builder.iota(shape, 0), builder.add(channel)}, coordinates, {});
  if (call.has(4)) {
    const Value mask = conform(builder, call.tensor(4), with_channels(places * offset_groups), "the mask");
    samples = samples * image.with(builder.reshape(mask, shape)).to(samples->dtype());
  }
  Shape flat(weights->rank(), 1);
  flat[0] = weights->size(0);
  flat[1] = weights->size(1) * places;
  return frontend::convolve(builder,
                            builder.reshape(samples.to(image->dtype()), with_channels(places * channels)),
                            builder.reshape(weights, flat), bias_at(call, 3), {Slidings(axes), groups});
}

Value column_image(Call& call) {
  const Value columns = call.tensor(0);
  const Shape space = call.sizes(1);
  const std::vector<int64_t> sizes = call.integers(2);
  if (columns->rank() != 3 || sizes.empty() || sizes.size() != space.size()) {
    fail<FormatError>("expected columns of rank 3 and a block for each of {} axes, found {} and {} sizes",
                      space.size(), to_string(columns->shape()), sizes.size());
  }
  return columns_to_image(call.builder, columns, space, read_explicit_slidings(call, sizes));
}

constexpr Lowering table[] = {
    {"Col2Im", column_image},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"DeformConv", deformable_convolution},
};

}  // namespace

Slidings read_explicit_slidings(Call& call, const std::vector<int64_t>& sizes) {
  const size_t axes = sizes.size();
  const std::vector<int64_t> strides = per_axis(call, "strides", axes, 1);
  const std::vector<int64_t> dilations = per_axis(call, "dilations", axes, 1);
  const std::vector<int64_t> pads = per_axis(call, "pads", 2 * axes, 0);
  Slidings slidings;
  for (size_t axis = 0; axis < axes; ++axis)
    slidings.push_back({sizes[axis], strides[axis], dilations[axis], pads[axis], pads[axes + axis]});
  check_slidings(slidings);
  return slidings;
}

Slidings read_slidings(Call& call, Value x, const std::vector<int64_t>& sizes) {
  if (sizes.empty() || x->rank() != std::ssize(sizes) + 2) {
    fail<FormatError>("expected an image [N, C, ...] with a size for each of the window's {} axes, found {}",
                      sizes.size(), to_string(x->shape()));
  }
  Slidings slidings = read_explicit_slidings(call, sizes);
  const Same same = read_same(call, slidings);
  for (int axis = 0; same != Same::No && axis < std::ssize(sizes); ++axis) {
    Sliding& sliding = slidings[axis];
    const Size overhang = sliding.span() - 1 - mod(x->size(axis + 2) - 1, sliding.stride);
    share_padding(sliding, max(overhang, 0), same);
  }
  return slidings;
}

Value convolve(Call& call, Value x, Value weights, Value bias) {
  weights = with_fixed_shape(call, weights);
  return frontend::convolve(
      call.builder, x, weights, bias,
      {read_slidings(call, x, window_sizes(call, x, weights)), call.integer("group", 1)});
}

std::span<const Lowering> convolution_lowerings() { return table; }

}  // namespace roost::onnx
