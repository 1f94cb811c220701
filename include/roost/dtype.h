#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace roost {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

int64_t element_bytes(DType dtype);
bool is_float(DType dtype);
/// False for Bool.
bool is_integer(DType dtype);
/// Whether `to` holds every value of `from` exactly.
bool converts_exactly(DType from, DType to);
/// The type that kernels do arithmetic in for values of `dtype`: Bool, Int64, Float32 or Float64.
DType arithmetic_type(DType dtype);

/// NumPy's and PyTorch's name, such as "float32".
std::string to_string(DType dtype);
/// Throws UnsupportedError for a name that `to_string` never gives.
DType parse_dtype(std::string_view name);

}  // namespace roost
