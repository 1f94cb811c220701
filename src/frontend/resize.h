#pragma once

#include <optional>

#include "frontend/term.h"

/// Resizing, one axis at a time. Each format has its own rules for where an element of the result lies in
/// the source, so the caller gives those coordinates, in which element i of the source lies at i.
namespace roost::frontend {

/// floor(size * factor), if integer arithmetic gives that for every size.
std::optional<Size> scaled_size(const Size& size, double factor);

/// The float type that x is interpolated in.
DType interpolation_type(Value x);

/// `coordinates` is [length] and holds whole numbers. Those outside the axis pick its ends.
Value resize_nearest(const Term& x, int axis, const Term& coordinates);

struct Filter {
  /// The parameter of Keys' cubic, or nothing for a linear filter.
  std::optional<double> cubic = std::nullopt;
  /// Positions outside the source get no weight, rather than repeating its ends.
  bool excludes_outside = false;

  int64_t radius() const { return cubic ? 2 : 1; }
  Term weight(const Term& distance) const;
};

/// Widens a filter by `step`, the distance between neighbouring coordinates, where that is over 1.
struct Antialiasing {
  Term step;
  /// At least the step.
  Size bound;
};

/// The result is in x's interpolation type.
Term resize_filtered(const Term& x, int axis, const Term& coordinates, const Filter& filter,
                     const std::optional<Antialiasing>& antialiasing = std::nullopt);

}  // namespace roost::frontend
