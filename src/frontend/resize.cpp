#include "frontend/resize.h"

#include <cmath>

#include "frontend/indexing.h"
#include "ir/windows.h"

namespace roost::frontend {
namespace {

/// So that it broadcasts against `x` with its first axis at `axis`.
Term aligned(const Term& factors, Value x, int axis) {
  Shape shape = factors->shape();
  shape.resize(x->rank() - axis, 1);
  return factors.with(factors.builder().reshape(factors, shape));
}

}  // namespace

std::optional<Size> scaled_size(const Size& size, double factor) {
  constexpr int64_t denominator = 1024;
  const double numerator = factor * denominator;
  if (!(numerator >= 0 && numerator < 0x1p30) || numerator != std::floor(numerator)) return std::nullopt;
  return floor_div(size * static_cast<int64_t>(numerator), denominator);
}

DType interpolation_type(Value x) { return x->dtype() == DType::Float64 ? DType::Float64 : DType::Float32; }

Value resize_nearest(const Term& x, int axis, const Term& coordinates) {
  const AxisReads reads = clamped_reads(x.builder(), coordinates.to(DType::Int64), x->size(axis));
  return gather_from(x.builder(), x, axis, {reads.positions});
}

Term Filter::weight(const Term& distance) const {
  const Term d = distance.map(MapOp::Abs);
  if (!cubic) return (-d + 1.0).map(MapOp::Max, 0.0);
  const double a = *cubic;
  const Term inner = (d * (a + 2) - (a + 3)) * d * d + 1.0;
  const Term outer = (((d - 5.0) * d + 8.0) * d - 4.0) * a;
  return where(d <= 1.0, inner, where(d < 2.0, outer, d.like(0)));
}

Term resize_filtered(const Term& x, int axis, const Term& coordinates, const Filter& filter,
                     const std::optional<Antialiasing>& antialiasing) {
  GraphBuilder& builder = x.builder();
  const Term source = x.to(interpolation_type(x));
  const Size reach = filter.radius() * (antialiasing ? max(antialiasing->bound, 1) : 1);
  const Term centers = x.with(unsqueeze(builder, coordinates, 1));
  const Term positions =
      centers.map(MapOp::Floor).to(DType::Int64) + x.with(progression(builder, 2 * reach, 1 - reach));
  const std::vector reads{clamped_reads(builder, positions, x->size(axis))};

  Term distances = positions.to(centers->dtype()) - centers;
  if (antialiasing) distances = distances / antialiasing->step.map(MapOp::Max, 1.0);
  Term weights = filter.weight(distances).to(source->dtype());
  if (filter.excludes_outside) weights = where(x.with(reads[0].inside), weights, weights.like(0));
  if (filter.excludes_outside || antialiasing)
    weights = weights / x.with(builder.reduce(ReduceOp::Sum, weights, {1}));

  if (!is_worth_unrolling(reads)) {
    const Term windows = x.with(gather_windows(builder, source, axis, reads, std::nullopt));
    const Value sums = builder.reduce(ReduceOp::Sum, windows * aligned(weights, windows, axis), {axis + 1});
    return x.with(drop_axes(builder, sums, {axis + 1}));
  }
  const std::vector<Value> taps = gather_taps(builder, source, axis, reads, std::nullopt);
  const auto term = [&](int64_t tap) {
    const Value column = drop_axes(builder, builder.slice(weights, 1, tap, 1), {1});
    return x.with(taps[tap]) * aligned(x.with(column), x, axis);
  };
  Term sum = term(0);
  for (int64_t tap = 1; tap < std::ssize(taps); ++tap) sum = sum + term(tap);
  return sum;
}

}  // namespace roost::frontend
