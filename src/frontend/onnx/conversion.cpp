#include "frontend/onnx/conversion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "frontend/onnx/unsigned.h"

namespace roost::onnx {
namespace {

/// A sign bit, an exponent and a fraction. The codes after `largest` are infinity or NaN.
struct FloatFormat {
  DType dtype;
  int fraction_bits;
  int bias;
  int sign_bit;
  int largest;
  /// What a value too large becomes, and what NaN does.
  int overflow;
  int nan;

  /// Such a format has no negative zero: that code is its NaN.
  bool has_one_zero() const { return overflow == sign_bit; }
};

constexpr FloatFormat float_formats[] = {
    {DType::Float8E4M3FN, 3, 7, 0x80, 0x7e, 0x7f, 0x7f},
    {DType::Float8E4M3FNUZ, 3, 8, 0x80, 0x7f, 0x80, 0x80},
    {DType::Float8E5M2, 2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    {DType::Float8E5M2FNUZ, 2, 16, 0x80, 0x7f, 0x80, 0x80},
    {DType::Float4E2M1, 1, 1, 0x8, 0x7, 0x7, 0x8},
};

const FloatFormat* format_of(DType dtype) {
  const auto* found = std::ranges::find(float_formats, dtype, &FloatFormat::dtype);
  return found == std::end(float_formats) ? nullptr : found;
}

double value_of(int code, DType dtype) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const FloatFormat* format = format_of(dtype);
  if (format == nullptr) return code == 0xff ? nan : std::ldexp(1.0, code - 127);
  if (format->has_one_zero() && code == format->nan) return nan;
  const double sign = (code & format->sign_bit) != 0 ? -1 : 1;
  code &= format->sign_bit - 1;
  if (code > format->largest) {
    const bool is_infinity = code == format->overflow && code != format->nan;
    return is_infinity ? sign * std::numeric_limits<double>::infinity() : nan;
  }
  const int exponent = std::max(code >> format->fraction_bits, 1);
  const int significand = code - ((exponent - 1) << format->fraction_bits);
  return sign * std::ldexp(significand, exponent - format->bias - format->fraction_bits);
}

Term bits_of(const Term& x, DType holder) { return x.with(x.builder().bitcast(x, holder)).to(DType::Int64); }
Term from_code(const Term& code, DType dtype) {
  return code.with(code.builder().bitcast(code.to(DType::UInt8), dtype));
}
Term low_bits(const Term& x, int count) { return x & x.like(std::ldexp(1.0, count) - 1); }

Term decode_float(const Term& x) {
  const int width = bit_width(x->dtype());
  std::vector<Scalar> values(size_t{1} << width);
  for (int code = 0; code < std::ssize(values); ++code) values[code] = value_of(code, x->dtype());
  const Value table = x.builder().literal(Tensor::of(DType::Float32, {std::ssize(values)}, values));
  return x.with(x.builder().gather(table, {low_bits(bits_of(x, DType::UInt8), width)}));
}

Term encode_float(const Term& source, const FloatFormat& format, bool saturate) {
  const bool is_double = source->dtype() == DType::Float64;
  const Term x = is_double ? source : convert_to(source, DType::Float32);
  const int fraction_bits = is_double ? 52 : 23;
  const int exponent_bits = is_double ? 11 : 8;
  const Term bits = bits_of(x, is_double ? DType::Int64 : DType::Int32);
  const Term exponent = low_bits(bits.map(MapOp::ShiftRight, fraction_bits), exponent_bits) +
                        (format.bias + 1 - (1 << (exponent_bits - 1)));
  const Term significand = low_bits(bits, fraction_bits) + std::ldexp(1.0, fraction_bits);

  // Below the smallest normal number, more bits go. A carry out of the fraction lands in the exponent.
  const Term kept_exponent = exponent.map(MapOp::Max, 1);
  const Term dropped =
      (kept_exponent - exponent + (fraction_bits - format.fraction_bits)).map(MapOp::Min, fraction_bits + 2);
  const Term is_odd = low_bits(significand.map(MapOp::ShiftRight, dropped), 1);
  const Term almost_half = bits.like(1).map(MapOp::ShiftLeft, dropped - 1) - 1;
  Term code = (kept_exponent - 1).map(MapOp::ShiftLeft, format.fraction_bits) +
              (significand + almost_half + is_odd).map(MapOp::ShiftRight, dropped);

  code = code.map(MapOp::Min, saturate ? format.largest : format.overflow);
  code = where(x.map(MapOp::IsNan), code.like(format.nan), code);
  // A GPU drops the sign of a NaN when it widens one.
  const Term is_negative = (source->dtype() == DType::Float16 ? bits_of(source, DType::Int16) : bits) < 0;
  const Term has_sign = format.has_one_zero() ? is_negative & (code != 0) : is_negative;
  return from_code(where(has_sign, code | code.like(format.sign_bit), code), format.dtype);
}

Term encode_power(const Term& x, Conversion how) {
  const Term magnitude = low_bits(bits_of(x, DType::Int32), 31);
  const double whole = 1 << 23;
  const double push = how.rounding == PowerRounding::Up
                          ? whole - 1
                          : (how.rounding == PowerRounding::Nearest ? whole / 2 : 0);
  // The smallest power, code 0, is a subnormal Float32 with half of `whole` as its bits.
  const Term code =
      where(magnitude <= whole / 2, magnitude.like(0), (magnitude + push).map(MapOp::ShiftRight, 23));
  const Term is_nan = how.saturate ? x.map(MapOp::IsNan) : x.map(MapOp::IsNan) | (magnitude < whole / 2);
  return from_code(where(is_nan, code.like(0xff), code.map(MapOp::Min, how.saturate ? 0xfe : 0xff)),
                   DType::Float8E8M0);
}

Term decode_integer(const Term& x) {
  const Term bits = low_bits(bits_of(x, DType::UInt8), bit_width(x->dtype()));
  const double least = range_of(x->dtype()).least;
  return least == 0 ? bits : bits.map(MapOp::Xor, -least) + least;
}

Term on_host(const Term& x, std::string name, DType result) {
  return x.with(x.builder().control({std::move(name), {{result, x->shape()}}}, {x}).at(0));
}

bool is_small(DType dtype) { return is_opaque(dtype) && element_bytes(dtype) == 1; }

}  // namespace

bool is_small_float(DType dtype) { return dtype == DType::Float8E8M0 || format_of(dtype) != nullptr; }

int bit_width(DType dtype) {
  switch (dtype) {
    case DType::Int2:
    case DType::UInt2: return 2;
    case DType::Int4:
    case DType::UInt4:
    case DType::Float4E2M1: return 4;
    default: return 8 * static_cast<int>(element_bytes(dtype));
  }
}

IntegerRange range_of(DType dtype) {
  const double count = std::ldexp(1.0, bit_width(dtype));
  switch (dtype) {
    case DType::Int2:
    case DType::Int4:
    case DType::Int8:
    case DType::Int16:
    case DType::Int32: return {-count / 2, count / 2 - 1};
    case DType::UInt2:
    case DType::UInt4:
    case DType::UInt8:
    case DType::UInt16:
    case DType::UInt32: return {0, count - 1};
    default: fail<FormatError>("expected integers of at most 32 bits, found {}", to_string(dtype));
  }
}

Term convert_to(const Term& x, DType dtype, Conversion how) {
  const DType from = x->dtype();
  if (from == dtype) return x;
  if (is_small(from))
    return convert_to(is_small_float(from) ? decode_float(x) : decode_integer(x), dtype, how);
  if (dtype == DType::Float8E8M0) return encode_power(convert_to(x, DType::Float32), how);
  if (const FloatFormat* format = format_of(dtype)) return encode_float(x, *format, how.saturate);
  if (is_small(dtype)) return from_code(low_bits(convert_to(x, DType::Int64), bit_width(dtype)), dtype);
  if (from == DType::String) return on_host(x, "string_parse", dtype);
  if (dtype == DType::String) return on_host(x, "string_format", dtype);
  if (from == DType::UInt64) return is_float(dtype) ? unsigned_to_float(x, dtype) : as_signed(x).to(dtype);
  if (dtype == DType::UInt64)
    return is_float(from) ? float_to_unsigned(x) : from_signed(x.to(DType::Int64), dtype);
  return x.to(dtype);
}

}  // namespace roost::onnx
