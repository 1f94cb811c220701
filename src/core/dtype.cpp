#include "roost/dtype.h"

#include <array>

#include "core/fail.h"

namespace roost {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bytes;
  /// Bits of magnitude that are held exactly.
  int digits;
  /// Zero for integers.
  int exponent_bits;
  bool is_signed;
};

// In the order of DType.
constexpr std::array<DTypeInfo, 12> dtypes{{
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
}};

const DTypeInfo& describe(DType dtype) { return dtypes[static_cast<size_t>(dtype)]; }

}  // namespace

int64_t element_bytes(DType dtype) { return describe(dtype).bytes; }
bool is_float(DType dtype) { return describe(dtype).exponent_bits > 0; }
bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }

bool converts_exactly(DType from, DType to) {
  const DTypeInfo& source = describe(from);
  const DTypeInfo& target = describe(to);
  return target.digits >= source.digits && target.exponent_bits >= source.exponent_bits &&
         (target.is_signed || !source.is_signed);
}

DType arithmetic_type(DType dtype) {
  if (is_integer(dtype)) return DType::Int64;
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
