#include "frontend/sampling.h"

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/resize.h"
#include "frontend/window.h"
#include "ir/windows.h"

namespace roost::frontend {
namespace {

Term as_float(const Size& size, const Term& like) {
  return like.with(like.builder().size_value(size)).to(like->dtype());
}

/// Brings a coordinate into the image, unless there are zeros around that.
Term fold_inside(Term coordinate, const Size& extent, const Sampling& sampling) {
  if (sampling.outside == Outside::Zeros) return coordinate;
  if (sampling.outside == Outside::Reflection) {
    const double edge = sampling.aligns_corners ? 0 : -0.5;
    const Term span = as_float(max(sampling.aligns_corners ? extent - 1 : extent, 1), coordinate);
    const Term phase = (coordinate - edge).map(MapOp::Abs).map(MapOp::Rem, span * 2.0);
    coordinate = where(phase <= span, phase, span * 2.0 - phase) + edge;
  }
  return coordinate.map(MapOp::Max, 0.0).map(MapOp::Min, as_float(extent - 1, coordinate));
}

/// One of the elements that a sample is made of, along one axis or all of them.
struct Tap {
  std::vector<Value> positions;
  Term inside;
  Term weight;
};

std::vector<Tap> taps_along(const Term& coordinate, const Size& extent, const Sampling& sampling) {
  const auto tap_at = [&](const Term& position, const Term& weight) {
    const Term last = as_float(extent - 1, position);
    const Term inside = (position.like(0) <= position) & (position <= last);
    // Only a number in range has a defined cast.
    const Term whole = where(inside, position, position.like(0)).to(DType::Int64);
    return Tap{{clamped_reads(whole.builder(), whole, extent).positions}, inside, weight};
  };
  if (sampling.interpolation == Interpolation::Nearest)
    return {tap_at(fold_inside(coordinate, extent, sampling).map(MapOp::Round), coordinate.like(1))};

  const bool is_cubic = sampling.interpolation == Interpolation::Cubic;
  const Filter filter{is_cubic ? std::optional(-0.75) : std::nullopt};
  const Term center = is_cubic ? coordinate : fold_inside(coordinate, extent, sampling);
  std::vector<Tap> taps;
  for (int64_t offset = 1 - filter.radius(); offset <= filter.radius(); ++offset) {
    const Term position = center.map(MapOp::Floor) + static_cast<double>(offset);
    taps.push_back(tap_at(is_cubic ? fold_inside(position, extent, sampling) : position,
                          filter.weight(position - center)));
  }
  return taps;
}

}  // namespace

std::vector<Term> sample_terms(const Term& x, const std::vector<Value>& leading,
                               const std::vector<Term>& coordinates, const Sampling& sampling) {
  GraphBuilder& builder = x.builder();
  std::vector<Tap> taps{{leading, x.with(builder.constant(true, DType::Bool)), coordinates.at(0).like(1)}};
  int axis = static_cast<int>(leading.size());
  for (const Term& coordinate : coordinates) {
    const std::vector<Tap> along = taps_along(coordinate, x->size(axis++), sampling);
    std::vector<Tap> combined;
    for (const Tap& earlier : taps) {
      for (const Tap& next : along) {
        combined.push_back({earlier.positions, earlier.inside & next.inside, earlier.weight * next.weight});
        combined.back().positions.push_back(next.positions[0]);
      }
    }
    taps = std::move(combined);
  }
  std::vector<Term> terms;
  for (const auto& [positions, inside, weight] : taps) {
    const Term element = x.with(builder.gather(x, positions)).to(weight->dtype());
    terms.push_back(where(inside, element * weight, weight.like(0)));
  }
  return terms;
}

Term sample(const Term& x, const std::vector<Value>& leading, const std::vector<Term>& coordinates,
            const Sampling& sampling) {
  const std::vector<Term> terms = sample_terms(x, leading, coordinates, sampling);
  Term sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i];
  return sum;
}

Value grid_sample(const Term& x, const Term& grid, const Sampling& sampling) {
  GraphBuilder& builder = x.builder();
  const int axes = x->rank() - 2;
  if (axes < 1 || grid->rank() != x->rank()) {
    fail<FormatError>("expected an image [N, C, ...] and a grid of the same rank, found {} and {}",
                      to_string(x->shape()), to_string(grid->shape()));
  }
  Shape shape = grid->shape();
  shape.front() = x->size(0);
  shape.back() = axes;
  // Integers that pass through unchanged must not be rounded on the way.
  const DType dtype = element_bytes(x->dtype()) > 2 && x->dtype() != DType::Float32
                          ? DType::Float64
                          : interpolation_type(grid);
  const Value points = builder.cast(conform(builder, grid, shape, "the grid"), dtype);
  shape.pop_back();
  shape.insert(shape.begin() + 1, 1);

  std::vector<Term> coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    const Term unit = x.with(builder.reshape(builder.slice(points, -1, axes - 1 - axis, 1), shape)) + 1.0;
    const Term extent = as_float(x->size(axis + 2), unit);
    coordinates.push_back(sampling.aligns_corners ? unit / 2.0 * (extent - 1.0)
                                                  : (unit * extent - 1.0) / 2.0);
  }
  shape[1] = x->size(1);
  return sample(x, {builder.iota(shape, 0), builder.iota(shape, 1)}, coordinates, sampling).to(x->dtype());
}

Value affine_grid(const Term& theta, const Shape& space, bool aligns_corners) {
  GraphBuilder& builder = theta.builder();
  const int axes = static_cast<int>(space.size());
  if (theta->rank() != 3)
    fail<FormatError>("expected transforms of rank 3, found {}", to_string(theta->shape()));
  const Term wide = theta.with(conform(builder, theta, {theta->size(0), axes, axes + 1}, "theta")).widened();
  Shape shape(axes + 2, 1);
  shape.front() = theta->size(0);
  shape.back() = axes;
  const auto column = [&](int which) {
    return wide.with(builder.reshape(builder.slice(wide, 2, which, 1), shape));
  };
  Term grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size& extent = space[axis];
    Shape along(axes + 1 - axis, 1);
    along[0] = extent;
    const Term doubled = wide.with(builder.reshape(progression(builder, extent, 1 - extent, 2), along));
    const Term span = as_float(aligns_corners ? max(extent - 1, 1) : extent, wide);
    grid = grid + column(axes - 1 - axis) * (doubled.to(wide->dtype()) / span);
  }
  return grid.to(theta->dtype());
}

}  // namespace roost::frontend
