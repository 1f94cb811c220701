#include <cmath>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/resize.h"
#include "frontend/sampling.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

enum class Mode : uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

/// The factor that was asked for along each of `axes`, where there is one.
std::vector<std::optional<double>> scale_factors(Call& call, int axes) {
  std::vector<std::optional<double>> factors;
  for (const Item& item : call.list("scale_factors")) {
    const std::optional<Scalar> factor = item.scalar();
    if (!factor) fail<UnsupportedError>("with a scale factor that varies");
    factors.emplace_back(scalar_as<double>(*factor));
  }
  if (!factors.empty()) return factors;
  constexpr std::string_view names[] = {"scales_d", "scales_h", "scales_w"};
  for (const std::string_view several : std::span(names).last(axes)) {
    const std::string_view name = axes == 1 ? "scales" : several;
    const double factor = call.real(name, 0);
    factors.push_back(factor > 0 ? std::optional(factor) : std::nullopt);
  }
  return factors;
}

Size scaled_length(const Size& extent, double factor) {
  if (extent.is_constant()) return static_cast<int64_t>(static_cast<double>(extent.constant()) * factor);
  const std::optional<Size> length = scaled_size(extent, factor);
  if (!length) fail<UnsupportedError>("with the scale factor {} on a size that varies", factor);
  return *length;
}

Term resize_axis(const Term& x, int axis, const Size& length, std::optional<double> factor, Mode mode,
                 bool aligns_corners) {
  GraphBuilder& builder = x.builder();
  const Size& extent = x->size(axis);
  const auto real = [&](Value value) { return x.with(value).to(interpolation_type(x)); };
  const auto ratio = [&](const Size& a, const Size& b) {
    return real(builder.size_value(a)) / real(builder.size_value(b));
  };
  if (length == extent && (aligns_corners || factor.value_or(1) == 1 || mode == Mode::Linear)) return x;

  const Term at = real(progression(builder, length));
  Term step = factor ? at.like(1 / *factor) : ratio(extent, length);
  if (aligns_corners) step = ratio((extent - 1) * min(length - 1, 1), max(length - 1, 1));
  if (mode == Mode::Nearest) return x.with(resize_nearest(x, axis, (at * step).map(MapOp::Floor)));
  if (mode == Mode::NearestExact)
    return x.with(resize_nearest(x, axis, ((at + 0.5) * step).map(MapOp::Floor)));

  const Term centers = (at + 0.5) * step - 0.5;
  if (mode == Mode::Linear || mode == Mode::Cubic) {
    return resize_filtered(x, axis, aligns_corners ? at * step : centers,
                           {mode == Mode::Cubic ? std::optional(-0.75) : std::nullopt});
  }
  Size bound = factor ? static_cast<int64_t>(std::ceil(1 / *factor)) : ceil_div(extent, length);
  if (aligns_corners) bound = ceil_div(extent - 1, max(length - 1, 1));
  return resize_filtered(x, axis, centers,
                         {mode == Mode::SmoothCubic ? std::optional(-0.5) : std::nullopt, true},
                         Antialiasing{step, bound});
}

template <Mode mode>
Value upsample(Call& call) {
  const Value x = call.has("input") ? call.tensor("input") : call.self();
  // PyTorch filters bytes in fixed point.
  if (mode >= Mode::Linear && !is_float(x->dtype())) fail<UnsupportedError>("on integers");
  const int axes = x->rank() - 2;
  if (axes < 1 || axes > 3)
    fail<FormatError>("expected an image of rank 3 to 5, found {}", to_string(x->shape()));
  const std::vector<std::optional<double>> factors = scale_factors(call, axes);
  const bool aligns_corners = call.flag("align_corners");
  Term y(call.builder, x);
  for (int axis = axes; axis-- > 0;) {
    const Size length = call.has("output_size")
                            ? call.sizes("output_size").at(axis)
                            : scaled_length(x->size(axis + 2), factors.at(axis).value_or(1));
    y = resize_axis(y, axis + 2, length, factors.at(axis), mode, aligns_corners);
  }
  return y.to(x->dtype());
}

Value sample_grid(Call& call) {
  const int64_t mode = call.integer("interpolation_mode");
  const Interpolation interpolation =
      mode == 0 ? Interpolation::Linear : (mode == 1 ? Interpolation::Nearest : Interpolation::Cubic);
  return grid_sample(
      {call.builder, call.tensor("input")}, {call.builder, call.tensor("grid")},
      {interpolation, static_cast<Outside>(call.integer("padding_mode")), call.flag("align_corners")});
}

Value make_grid(Call& call) {
  const Shape shape = call.sizes("size");
  if (shape.size() < 3) fail<FormatError>("expected a size [N, C, ...], found {}", to_string(shape));
  return affine_grid({call.builder, call.tensor("theta")}, Shape(shape.begin() + 2, shape.end()),
                     call.flag("align_corners"));
}

constexpr Lowering table[] = {
    {"aten._upsample_bicubic2d_aa", upsample<Mode::SmoothCubic>},
    {"aten._upsample_bilinear2d_aa", upsample<Mode::SmoothLinear>},
    {"aten._upsample_nearest_exact1d", upsample<Mode::NearestExact>},
    {"aten._upsample_nearest_exact2d", upsample<Mode::NearestExact>},
    {"aten._upsample_nearest_exact3d", upsample<Mode::NearestExact>},
    {"aten.affine_grid_generator", make_grid},
    {"aten.grid_sampler", sample_grid},
    {"aten.grid_sampler_2d", sample_grid},
    {"aten.grid_sampler_3d", sample_grid},
    {"aten.upsample_bicubic2d", upsample<Mode::Cubic>},
    {"aten.upsample_bilinear2d", upsample<Mode::Linear>},
    {"aten.upsample_linear1d", upsample<Mode::Linear>},
    {"aten.upsample_nearest1d", upsample<Mode::Nearest>},
    {"aten.upsample_nearest2d", upsample<Mode::Nearest>},
    {"aten.upsample_nearest3d", upsample<Mode::Nearest>},
    {"aten.upsample_trilinear3d", upsample<Mode::Linear>},
};

}  // namespace

std::span<const Lowering> resampling_lowerings() { return table; }

}  // namespace roost::aten
