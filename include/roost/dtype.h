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
  // The rest are opaque: engines move and reinterpret them, but do no arithmetic in them.
  UInt64,
  Complex32,
  Complex64,
  Complex128,  ///< In tensors only, never in graphs.
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float4E2M1Pair,  ///< Two in a byte, as PyTorch has them.
  // These five take a byte each, with the value in its low bits.
  Float4E2M1,
  Int4,
  UInt4,
  Int2,
  UInt2,
  String,  ///< On the host only. See Tensor::strings.
};

int64_t element_bytes(DType dtype);
bool is_opaque(DType dtype);
/// False for opaque types.
bool is_float(DType dtype);
/// False for Bool and for opaque types.
bool is_integer(DType dtype);
/// The integer type that holds an opaque type's bits. Any other type is its own.
DType carrier(DType dtype);
/// Whether `to` holds every value of `from` exactly.
bool converts_exactly(DType from, DType to);
/// The type that kernels do arithmetic in for values of `dtype`: Bool, Int64, Float32 or Float64.
DType arithmetic_type(DType dtype);

/// NumPy's and PyTorch's name, such as "float32".
std::string to_string(DType dtype);
/// Throws UnsupportedError for a name that `to_string` never gives.
DType parse_dtype(std::string_view name);

}  // namespace roost
