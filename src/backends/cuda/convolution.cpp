#include "backends/cuda/convolution.h"

#include <fmt/core.h>

#include "backends/codegen/index_code.h"
#include "backends/codegen/library_product.h"
#include "backends/cuda/epilogue.h"

namespace roost::cuda {
namespace {

// The limits of a tensor map that makes columns of an image of rank 4.
constexpr int least_corner = -128;
constexpr int largest_corner = 127;
constexpr int largest_stride = 8;
constexpr int largest_offset = 255;

/// Kernels count positions in 32 bits.
constexpr int64_t largest_reach = 1 << 24;

struct Axis {
  Size extent = 1;
  op::WindowAxis window;
};

/// Down and across.
std::array<Axis, 2> as_plane(const op::Conv& conv, const Shape& image) {
  const Axis across{image.end()[-2], conv.window.back()};
  return {conv.window.size() == 2 ? Axis{image[1], conv.window[0]} : Axis{}, across};
}

bool is_planar(const Node& node) {
  const std::vector<op::WindowAxis>& window = node.as<op::Conv>()->window;
  const auto is_near = [](const op::WindowAxis& axis) {
    return std::max(axis.size * axis.dilation, axis.stride) < largest_reach;
  };
  const Size rows = element_count(std::span(node.shape()).first(node.rank() - 1));
  return arithmetic_type(node.dtype()) == DType::Float32 && !window.empty() && window.size() <= 2 &&
         std::ranges::all_of(window, is_near) && rows.lower_bound() <= most_counted_rows;
}

/// How far past the last position of the image the last window may start.
std::optional<int> upper_corner(const Axis& axis) {
  const op::WindowAxis& window = axis.window;
  for (int corner = least_corner; corner <= largest_corner; ++corner) {
    if (floor_div(axis.extent - 1 + corner + window.before, window.stride) + 1 == window.length)
      return corner;
  }
  return std::nullopt;
}

}  // namespace

int64_t convolution_alignment(const Node& node, int architecture) {
  if (suits_depthwise_kernel(node)) return 1;
  const op::Conv& conv = *node.as<op::Conv>();
  const bool suits_hopper = architecture == 90 && read_switches().hopper_kernels && conv.groups == 1 &&
                            is_planar(node) && image_windows(conv, node.inputs[0]->shape());
  if (!suits_hopper) return 0;
  // The copy engine is slow to fill the rest of a block, so a few channels are made up to a whole one.
  const int64_t bytes = element_bytes(node.inputs[0]->dtype());
  return (node.inputs[1]->size(-2).constant() * bytes <= buffer_alignment ? 128 : buffer_alignment) / bytes;
}

bool suits_depthwise_kernel(const Node& node) {
  const auto* conv = node.as<op::Conv>();
  return conv != nullptr && conv->groups > 1 && node.size(-1) == conv->groups &&
         node.inputs[0]->size(-1) == conv->groups && is_planar(node);
}

void add_depthwise(const ProductKernel& product, CandidateBuilder& builder) {
  constexpr int threads = 128;
  const op::Conv& conv = product.convolution.value();  // NOLINT(bugprone-unchecked-optional-access)
  const std::vector<int64_t>& optimal = builder.context().optimal();
  const auto [down, across] = as_plane(conv, product.a.shape);
  const Formula epilogue =
      codegen::epilogue_with_bias(product, builder.arguments(), {.kind = Term::Kind::Accumulator});
  // Several windows for each thread pay once there are enough threads to fill the device.
  const bool is_large =
      element_count(product.extents).evaluate(optimal) >= int64_t{4096} * builder.context().processors;
  const int pixels = is_large ? 4 : 1;
  const Size lanes = product.a.shape[0] * down.window.length * ceil_div(across.window.length, pixels) *
                     (conv.groups / epilogue_width(epilogue, builder.arguments(), product.extents));
  builder.add_kernel(
      "depthwise",
      epilogue_code(epilogue, builder.arguments(), product.extents, optimal.size()) +
          window_code(conv, product.a.shape) +
          fmt::format(
              "constexpr int pixels = {}, threads = {};\n"
              "DEVICE auto* image_of(const Arguments& a) {{ return a.p{}; }}\n"
              "DEVICE auto* weights_of(const Arguments& a) {{ return a.p{}; }}\n#include \"depthwise.cuh\"\n",
              pixels, threads, product.a.argument, product.b.argument),
      ceil_div(lanes, threads), threads);
  builder.count_rows(product.extents[0]);
}

std::optional<ImageWindows> image_windows(const op::Conv& conv, const Shape& image) {
  ImageWindows windows{image[0]};
  size_t place = windows.axes.size();
  for (const Axis& axis : as_plane(conv, image)) {
    const op::WindowAxis& window = axis.window;
    const std::optional<int> upper = upper_corner(axis);
    if (!upper || !window.before.is_constant() || std::abs(window.before.constant()) > largest_corner ||
        window.stride > largest_stride || (window.size - 1) * window.dilation > largest_offset) {
      return std::nullopt;
    }
    windows.axes.at(--place) = {axis.extent, static_cast<int>(-window.before.constant()), *upper,
                                static_cast<int>(window.stride)};
  }
  return windows;
}

std::string window_code(const op::Conv& conv, const Shape& image) {
  const auto [down, across] = as_plane(conv, image);
  std::string code = fmt::format(
      "struct Plane {{ int images, height, width, above, before, windows_down, windows_across; }};\n"
      "constexpr int channels = {};\nDEVICE Plane plane_of(const Arguments& a) {{ return {{",
      image.back().constant());
  for (const Size& size : {image[0], down.extent, across.extent, down.window.before, across.window.before,
                           down.window.length, across.window.length}) {
    code += fmt::format("int({}), ", codegen::index_code(size));
  }
  code += "}; }\n";
  for (const auto& [name, window] : {std::pair{"down", down.window}, std::pair{"across", across.window}}) {
    code += fmt::format("constexpr int {0}_size = {1}, {0}_stride = {2}, {0}_dilation = {3};\n", name,
                        window.size, window.stride, window.dilation);
  }
  return code;
}

}  // namespace roost::cuda
