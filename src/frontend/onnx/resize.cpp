#include "frontend/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"
#include "frontend/window.h"
#include "ir/operator_table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// What becomes of one axis.
struct Change {
  int axis = 0;
  Size length;
  /// With neither of these, the scale is the length over the extent.
  std::optional<double> scale = std::nullopt;
  Value computed_scale = nullptr;
};

std::vector<int> resized_axes(Call& call, int rank) {
  std::vector<int> axes;
  for (const int64_t given : call.integers("axes")) {
    axes.push_back(normalize_axis(given, rank));
    if (std::ranges::count(axes, axes.back()) > 1)
      fail<FormatError>("expected each axis once, found {} twice", given);
  }
  if (!axes.empty()) return axes;
  axes.resize(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void check_count(size_t found, size_t expected, std::string_view what) {
  if (found != expected) fail<FormatError>("expected {} {}, found {}", expected, what, found);
}

Size whole_length(double length) {
  if (!(length <= GraphBuilder::largest_size))
    fail<FormatError>("expected a size of at most {}, found {}", GraphBuilder::largest_size, length);
  return static_cast<int64_t>(length);
}

/// In Float32, as ONNX's shape inference has it.
Size scaled_length(Call& call, const Size& extent, const Term& scale) {
  const Term length = scale.with(call.builder.size_value(extent)).to(DType::Float32) * scale;
  const Size whole =
      call.scope.workspace.sizes(length.to(DType::Int64), {0, 1, GraphBuilder::largest_size})[0];
  if (whole.is_constant() && (whole.constant() < 0 || whole.constant() > GraphBuilder::largest_size))
    fail<FormatError>("expected a size of at most {}, found {}", GraphBuilder::largest_size,
                      whole.constant());
  return whole;
}

/// A scale that only a call can tell is missing. That is for scales that a model works out, as older
/// exporters have it do from sizes; where all come from outside, knowing them spares the work along the axes
/// that stay.
std::vector<std::optional<double>> read_scales(Call& call, int input) {
  std::vector<std::optional<double>> scales;
  if (call.has(input) && Evaluator::is_small(call.parameter(input)) && !call.flag("antialias")) {
    for (const Element& element : call.scope.workspace.evaluator(false).elements(call.parameter(input))) {
      const auto* known = std::get_if<Scalar>(&element);
      scales.push_back(known != nullptr ? std::optional(scalar_as<double>(*known)) : std::nullopt);
    }
    if (std::ranges::count(scales, std::optional(1.0)) > 0) return scales;
  }
  const std::vector<double> known = call.has("scales") ? call.reals("scales") : call.reals(input);
  return {known.begin(), known.end()};
}

std::vector<Change> by_scales(Call& call, Value x, int input) {
  GraphBuilder& builder = call.builder;
  const std::vector<int> axes = resized_axes(call, x->rank());
  const std::vector<std::optional<double>> scales = read_scales(call, input);
  check_count(scales.size(), axes.size(), "scales");
  std::vector<Change> changes;
  for (const std::optional<double>& scale : scales) {
    if (scale && !(*scale > 0)) fail<FormatError>("expected a positive scale, found {}", *scale);
    const int axis = axes[changes.size()];
    const Term factor(
        builder, scale
                     ? builder.constant(*scale, DType::Float32)
                     : builder.reshape(builder.slice(call.parameter(input), 0, std::ssize(changes), 1), {}));
    const std::optional<Size> exact = scale ? scaled_size(x->size(axis), *scale) : std::nullopt;
    changes.push_back({axis, exact ? *exact : scaled_length(call, x->size(axis), factor), scale,
                       scale ? nullptr : Value(factor)});
  }
  return changes;
}

std::vector<Change> by_sizes(Call& call, Value x, const Shape& sizes) {
  const std::vector<int> axes = resized_axes(call, x->rank());
  check_count(sizes.size(), axes.size(), "sizes");
  std::vector<Change> changes;
  for (const Size& size : sizes) changes.push_back({axes[changes.size()], size});
  const std::string policy = call.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || changes.empty()) return changes;
  if (policy != "not_larger" && policy != "not_smaller")
    fail<UnsupportedError>("with keep_aspect_ratio_policy '{}'", policy);

  const auto extent = [&](const Change& change) {
    return static_cast<double>(call.fixed(x->size(change.axis)));
  };
  std::vector<double> scales;
  scales.reserve(changes.size());
  for (const Change& change : changes)
    scales.push_back(static_cast<double>(call.fixed(change.length)) / extent(change));
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (Change& change : changes)
    change = {change.axis, whole_length(std::round(scale * extent(change))), scale};
  return changes;
}

class Resizer {
 public:
  /// Before version 11 there was one transformation and one way to round.
  Resizer(Call& call, bool is_early)
      : call_(call),
        builder_(call.builder),
        is_early_(is_early),
        mode_(call.text("mode", "nearest")),
        transformation_(call.text("coordinate_transformation_mode", is_early ? "asymmetric" : "half_pixel")),
        rounding_(call.text("nearest_mode", "round_prefer_floor")),
        antialiases_(call.flag("antialias")),
        filter_{call.real("cubic_coeff_a", -0.75), call.flag("exclude_outside")},
        extrapolation_(call.real("extrapolation_value", 0)),
        dtype_(interpolation_type(call.tensor(0))) {
    if (mode_ == "linear" || mode_ == "bilinear") {
      filter_.cubic.reset();
    } else if (mode_ != "nearest" && mode_ != "cubic") {
      fail<UnsupportedError>("with the mode '{}'", mode_);
    }
  }

  Value run(const std::vector<Change>& changes) const {
    const Term x = call_.tensor(0);
    const bool crops = transformation_ == "tf_crop_and_resize";
    const Value region =
        crops ? conform(builder_, call_.tensor(1), {2 * std::ssize(changes)}, "roi") : nullptr;
    Term y = x;
    Term outside = x.with(builder_.constant(false, DType::Bool));
    for (const Change& change : changes) {
      const Size& extent = x->size(change.axis);
      if (!crops && change.length == extent && change.scale.value_or(1) == 1 && !change.computed_scale)
        continue;
      const Term coordinates =
          crops ? cropped(change, extent,
                          x.with(builder_.slice(region, 0, &change - changes.data(), 2, std::ssize(changes))))
                : transformed(change, extent);
      y = resize(y, change, coordinates);
      if (!crops) continue;
      Shape along(x->rank() - change.axis, 1);
      along[0] = change.length;
      outside =
          outside | x.with(builder_.reshape((coordinates < 0) | (coordinates > real(extent - 1)), along));
    }
    if (y->dtype() != x->dtype() && !is_float(x->dtype())) {
      y = clamp(y.map(MapOp::Round), scalar_as<double>(identity(ReduceOp::Max, x->dtype())),
                scalar_as<double>(identity(ReduceOp::Min, x->dtype())));
    }
    y = y.to(x->dtype());
    return crops ? where(outside, y.like(extrapolation_), y) : y;
  }

 private:
  Term real(const Size& size) const { return Term(builder_, builder_.size_value(size)).to(dtype_); }
  Term positions(const Change& change) const {
    return Term(builder_, progression(builder_, change.length)).to(dtype_);
  }
  Term scale_of(const Change& change, const Size& extent) const {
    if (change.computed_scale) return Term(builder_, change.computed_scale).to(dtype_);
    return change.scale ? real(0).like(*change.scale) : real(change.length) / real(extent);
  }
  /// The length before it is rounded.
  Term exact_length(const Change& change, const Size& extent) const {
    return change.scale || change.computed_scale ? real(extent) * scale_of(change, extent)
                                                 : real(change.length);
  }

  /// `ends` is the region's start and end along this axis.
  Term cropped(const Change& change, const Size& extent, const Term& ends) const {
    const Term start = ends.with(builder_.slice(ends, 0, 0, 1)).to(dtype_);
    const Term span = ends.with(builder_.slice(ends, 0, 1, 1)).to(dtype_) - start;
    const Term last = real(extent - 1);
    const Term gaps = real(change.length - 1);
    return start * last + where(gaps > 0, positions(change) * span * last / gaps, span * last / 2.0);
  }

  Term transformed(const Change& change, const Size& extent) const {
    const Term at = positions(change);
    const Term scale = scale_of(change, extent);
    const Term centered = (at + 0.5) / scale - 0.5;
    const Term is_single = real(change.length) <= 1.0;
    if (transformation_ == "half_pixel") return centered;
    if (transformation_ == "asymmetric") return at / scale;
    if (transformation_ == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
    if (transformation_ == "pytorch_half_pixel") return where(is_single, at.like(0), centered);
    if (transformation_ == "align_corners")
      return where(is_single, at.like(0), at * real(extent - 1) / real(change.length - 1));
    const Term length = exact_length(change, extent);
    if (transformation_ == "half_pixel_symmetric")
      return real(extent) / 2.0 * (-(real(change.length) / length) + 1.0) + centered;
    fail<UnsupportedError>("with coordinate_transformation_mode '{}'", transformation_);
  }

  Term rounded(const Term& coordinates, const Change& change) const {
    if (is_early_) {
      const Term shrinks = scale_of(change, call_.tensor(0)->size(change.axis)) < 1;
      return where(shrinks, coordinates.map(MapOp::Ceil), coordinates.map(MapOp::Floor));
    }
    if (rounding_ == "floor") return coordinates.map(MapOp::Floor);
    if (rounding_ == "ceil") return coordinates.map(MapOp::Ceil);
    if (rounding_ == "round_prefer_floor") return (coordinates - 0.5).map(MapOp::Ceil);
    if (rounding_ == "round_prefer_ceil") return (coordinates + 0.5).map(MapOp::Floor);
    fail<UnsupportedError>("with nearest_mode '{}'", rounding_);
  }

  Term resize(const Term& x, const Change& change, const Term& coordinates) const {
    if (mode_ == "nearest") return x.with(resize_nearest(x, change.axis, rounded(coordinates, change)));
    if (!antialiases_) return resize_filtered(x, change.axis, coordinates, filter_);
    const Size& extent = x->size(change.axis);
    const Size bound =
        change.scale ? whole_length(std::ceil(1 / *change.scale)) : ceil_div(extent, change.length);
    return resize_filtered(x, change.axis, coordinates, filter_,
                           Antialiasing{coordinates.like(1) / scale_of(change, extent), bound});
  }

  Call& call_;
  GraphBuilder& builder_;
  bool is_early_;
  std::string mode_;
  std::string transformation_;
  std::string rounding_;
  bool antialiases_;
  Filter filter_;
  double extrapolation_;
  DType dtype_;
};

Value upsample(Call& call) { return Resizer(call, true).run(by_scales(call, call.tensor(0), 1)); }

Value resize(Call& call) {
  if (call.opset() < 11) return upsample(call);
  call.ignore({"keep_aspect_ratio_policy"});
  const Value x = call.tensor(0);
  const bool has_sizes = call.has(3) && element_count(call.tensor(3)->shape()) != 0;
  return Resizer(call, false).run(has_sizes ? by_sizes(call, x, call.sizes(3)) : by_scales(call, x, 2));
}

constexpr Lowering table[] = {
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace

std::span<const Lowering> resize_lowerings() { return table; }

}  // namespace roost::onnx
