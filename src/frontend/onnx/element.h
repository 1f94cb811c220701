#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "roost/graph.h"

/// Arithmetic on single elements that are constants or follow from sizes. It gives what kernels would.
namespace roost::onnx {

/// An element that only a call can tell: that at a row-major position of a value.
struct Unknown {
  Value value = nullptr;
  int64_t position = 0;
};

/// A float that follows from sizes, as the fraction that it equals or is close to.
struct Fraction {
  /// How the float relates to the fraction. In every case they lie between the same whole numbers.
  enum class Fit : uint8_t {
    Exact,
    /// Equal wherever the fraction is whole.
    Rounded,
    /// Where the fraction is whole, the float may be a little above it, or below it.
    High,
    Low,
  };
  Size numerator;
  int64_t denominator = 1;
  Fit fit = Fit::Exact;
};

/// A Size here is never constant.
using Element = std::variant<Unknown, Scalar, Size, Fraction>;

Element element_of(const Size& size);
/// An integer element as a size.
std::optional<Size> as_size(const Element& element);

/// Whether a size may be taken to be at most a limit.
using StaysWithin = std::function<bool(const Size&, int64_t)>;

/// `a` and `b` are the first and last operands, which have `dtype`. Gives nothing if only a call can tell.
std::optional<Element> map_elements(const op::Map& map, DType dtype, const Element& a, const Element& b,
                                    const StaysWithin& stays_within);

}  // namespace roost::onnx
