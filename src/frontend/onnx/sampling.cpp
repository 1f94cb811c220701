#include "frontend/sampling.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"
#include "frontend/window.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The position in `choices` of an attribute's text. The first is the default.
int choice(Call& call, std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string text = call.text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) fail<UnsupportedError>("with the {} '{}'", name, text);
  return static_cast<int>(found - choices.begin());
}

Value sample_grid(Call& call) {
  using enum Interpolation;
  const int mode = choice(call, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const int padding = choice(call, "padding_mode", {"zeros", "border", "reflection"});
  return grid_sample(call.tensor(0), call.tensor(1),
                     {std::array{Linear, Linear, Nearest, Cubic, Cubic}[mode], static_cast<Outside>(padding),
                      call.flag("align_corners")});
}

Value make_grid(Call& call) {
  const Shape shape = call.sizes(1);
  if (shape.size() < 3) fail<FormatError>("expected a size [N, C, ...], found {}", to_string(shape));
  return affine_grid(call.tensor(0), Shape(shape.begin() + 2, shape.end()), call.flag("align_corners"));
}

Term image_of(Call& call) {
  const Term x = call.tensor(0);
  if (x->rank() != 4) fail<FormatError>("expected an image [N, C, H, W], found {}", to_string(x->shape()));
  return x;
}

/// The columns of the regions, each in a tensor of `rank` that has the regions along its first axis.
std::vector<Term> region_columns(Call& call, int count, int rank) {
  GraphBuilder& builder = call.builder;
  const Term given = call.tensor(1);
  Shape shape(rank, 1);
  if (given->rank() > 0) shape[0] = given->size(0);
  const Term regions = given.with(conform(builder, given, {shape[0], count}, "rois")).widened();
  std::vector<Term> columns;
  columns.reserve(count);
  for (int i = 0; i < count; ++i)
    columns.push_back(given.with(builder.reshape(builder.slice(regions, 1, i, 1), shape)));
  return columns;
}

/// Counts along one axis of a tensor of `rank`, in the dtype of `like`.
Term count_along(const Term& like, int rank, int axis, const Size& count) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return like.with(like.builder().iota(shape, axis)).to(like->dtype());
}

/// The samples are [regions, C, bins, bins, samples, samples].
Value align_regions(Call& call) {
  constexpr int rank = 6;
  constexpr int64_t most_samples = 1 << 12;
  GraphBuilder& builder = call.builder;
  const Term x = image_of(call);
  const std::vector<Term> corners = region_columns(call, 4, rank);
  const bool takes_maximum = choice(call, "mode", {"avg", "max"}) == 1;
  const bool is_centered = call.opset() >= 16 && choice(call, "coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == 0;
  const double scale = call.real("spatial_scale", 1);
  const int64_t ratio = call.integer("sampling_ratio", 0);
  const std::array bins{call.integer("output_height", 1), call.integer("output_width", 1)};
  if (std::ranges::min(bins) < 1)
    fail<FormatError>("expected a positive output size, found {} by {}", bins[0], bins[1]);

  std::vector<Term> coordinates;
  Term is_sample = x.with(builder.constant(true, DType::Bool));
  Term is_near = is_sample;
  Term count = corners[0].like(1);
  for (const int axis : {0, 1}) {
    const Term start = corners[1 - axis] * scale - (is_centered ? 0.5 : 0.0);
    const Term span = corners[3 - axis] * scale - (is_centered ? 0.5 : 0.0) - start;
    const Term bin = (is_centered ? span : span.map(MapOp::Max, 1.0)) / static_cast<double>(bins[axis]);
    const Term samples =
        ratio > 0 ? bin.like(static_cast<double>(ratio)) : bin.map(MapOp::Ceil).map(MapOp::Max, 0.0);
    Size most = ratio;
    if (ratio <= 0) {
      const Term largest = x.with(builder.reduce(ReduceOp::Max, samples, {0})).map(MapOp::Max, 1.0);
      most = builder.measure(largest.to(DType::Int64), {1, 2, most_samples}).at(0);
    }
    const Term step = count_along(bin, rank, 4 + axis, most);
    const Term at = start + count_along(bin, rank, 2 + axis, bins[axis]) * bin + (step + 0.5) * bin / samples;
    const Term extent = x.with(builder.size_value(x->size(2 + axis))).to(at->dtype());
    coordinates.push_back(at);
    is_sample = is_sample & (step < samples);
    is_near = is_near & (at.like(-1) <= at) & (at <= extent);
    count = count * samples;
  }

  const Value batches = conform(builder, call.tensor(2), {corners[0]->size(0)}, "batch_indices");
  const Term batch = x.with(builder.reshape(batches, corners[0]->shape())).to(DType::Int64);
  const std::vector<Term> terms = sample_terms(x, {batch, count_along(batch, rank, 1, x->size(1))},
                                               coordinates, {.outside = Outside::Border});
  Term value = terms[0];
  for (size_t i = 1; i < terms.size(); ++i)
    value = value.map(takes_maximum ? MapOp::Max : MapOp::Add, terms[i]);
  const Term zero = value.like(0);
  value = where(is_sample, where(is_near, value, zero), takes_maximum ? value.like(-infinity) : zero);
  value = x.with(builder.reduce(takes_maximum ? ReduceOp::Max : ReduceOp::Sum, value, {4, 5}));
  value = where(count > 0, takes_maximum ? value : value / count, zero);
  return drop_axes(builder, value.to(x->dtype()), {4, 5});
}

/// Takes each bin's maximum along the width and then along the height, by masking the whole axis.
Value pool_regions(Call& call) {
  constexpr int rank = 5;
  GraphBuilder& builder = call.builder;
  const Term x = image_of(call);
  const std::vector<Term> columns = region_columns(call, 5, rank);
  const std::vector<int64_t> bins = call.integers("pooled_shape");
  if (bins.size() != 2 || std::ranges::min(bins) < 1)
    fail<FormatError>("expected two positive sizes in pooled_shape");
  const double scale = call.real("spatial_scale", 1);
  const auto edge = [&](int column) {
    const Term exact = columns[column] * scale;
    return sign(exact) * (exact.map(MapOp::Abs) + 0.5).map(MapOp::Floor);
  };

  const Value batches = builder.reshape(columns[0].to(DType::Int64), {columns[0]->size(0)});
  Term y = x.with(builder.gather(x, {batches}));
  for (const int axis : {3, 2}) {
    const Term start = edge(4 - axis);
    const Term bin =
        (edge(6 - axis) - start + 1.0).map(MapOp::Max, 1.0) / static_cast<double>(bins[axis - 2]);
    const Term number = count_along(bin, rank, axis, bins[axis - 2]);
    const Term position = count_along(bin, rank, axis + 1, x->size(axis)) - start;
    const Term inside =
        ((number * bin).map(MapOp::Floor) <= position) & (position < ((number + 1.0) * bin).map(MapOp::Ceil));
    const Term masked = where(inside, x.with(unsqueeze(builder, y, axis)), y.like(-infinity));
    y = x.with(drop_axes(builder, builder.reduce(ReduceOp::Max, masked, {axis + 1}), {axis + 1}));
  }
  return where(y == -infinity, y.like(0), y);
}

constexpr Lowering table[] = {
    {"AffineGrid", make_grid},
    {"GridSample", sample_grid},
    {"MaxRoiPool", pool_regions},
    {"RoiAlign", align_regions},
};

}  // namespace

std::span<const Lowering> sampling_lowerings() { return table; }

}  // namespace roost::onnx
