#include "roost/dtype.h"

#include <array>

#include "core/fail.h"

namespace roost {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bytes;
  /// Bits of magnitude that are held exactly.
  int digits = 0;
  /// Zero for integers.
  int exponent_bits = 0;
  bool is_signed = false;
};

// In the order of DType.
constexpr std::array<DTypeInfo, 28> dtypes{{
    {"bool", 1, 1, 0, false},
    {"uint8", 1, 8, 0, false},
    {"int8", 1, 7, 0, true},
    {"uint16", 2, 16, 0, false},
    {"int16", 2, 15, 0, true},
    {"uint32", 4, 32, 0, false},
    {"int32", 4, 31, 0, true},
    {"int64", 8, 63, 0, true},
    {"float16", 2, 11, 5, true},
    {"bfloat16", 2, 8, 8, true},
    {"float32", 4, 24, 8, true},
    {"float64", 8, 53, 11, true},
    {"uint64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e8m0fnu", 1},
    {"float4_e2m1fn_x2", 1},
    {"float4_e2m1fn", 1},
    {"int4", 1},
    {"uint4", 1},
    {"int2", 1},
    {"uint2", 1},
    {"string", 8},
}};

const DTypeInfo& describe(DType dtype) { return dtypes[static_cast<size_t>(dtype)]; }

}  // namespace

int64_t element_bytes(DType dtype) { return describe(dtype).bytes; }
bool is_float(DType dtype) { return describe(dtype).exponent_bits > 0; }
bool is_opaque(DType dtype) { return dtype > DType::Float64; }
bool is_integer(DType dtype) { return !is_float(dtype) && !is_opaque(dtype) && dtype != DType::Bool; }

DType carrier(DType dtype) {
  if (!is_opaque(dtype)) return dtype;
  switch (element_bytes(dtype)) {
    case 1: return DType::UInt8;
    case 4: return DType::UInt32;
    case 8: return DType::Int64;
    default: fail<UnsupportedError>("the dtype {} is not supported", to_string(dtype));
  }
}

bool converts_exactly(DType from, DType to) {
  if (is_opaque(from) || is_opaque(to)) return from == to;
  const DTypeInfo& source = describe(from);
  const DTypeInfo& target = describe(to);
  return target.digits >= source.digits && target.exponent_bits >= source.exponent_bits &&
         (target.is_signed || !source.is_signed);
}

DType arithmetic_type(DType dtype) {
  if (is_integer(dtype) || is_opaque(dtype)) return DType::Int64;
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

std::string to_string(DType dtype) { return std::string(describe(dtype).name); }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (dtypes[i].name == name) return static_cast<DType>(i);
  }
  fail<UnsupportedError>("the dtype {} is not supported", name);
}

}  // namespace roost
