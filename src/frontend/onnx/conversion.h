#pragma once

#include "frontend/term.h"

/// Conversions between all of ONNX's dtypes, the opaque ones included.
namespace roost::onnx {

using frontend::Term;

enum class PowerRounding : uint8_t { Up, Down, Nearest };

struct Conversion {
  /// Whether an 8-bit float takes its largest value for anything beyond it.
  bool saturate = true;
  /// For Float8E8M0, which holds only powers of two.
  PowerRounding rounding = PowerRounding::Up;
};

/// As ONNX's Cast.
Term convert_to(const Term& x, DType dtype, Conversion how = {});

/// Whether it is a float of 8 bits or fewer.
bool is_small_float(DType dtype);
/// How many bits a value has in a file, which is fewer than in the graph for the types below a byte.
int bit_width(DType dtype);

struct IntegerRange {
  double least;
  double greatest;
};
/// For the integer types of up to 32 bits. Throws FormatError for any other.
IntegerRange range_of(DType dtype);

}  // namespace roost::onnx
