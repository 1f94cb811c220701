#include "core/elements.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace roost {
namespace {

template <class T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

int64_t to_integer(const Scalar& value) {
  const double* real = std::get_if<double>(&value);
  // Converting such a float is undefined in C++; this is what x86 gives.
  if (real != nullptr && !(std::abs(*real) < 0x1p63)) return std::numeric_limits<int64_t>::min();
  return scalar_as<int64_t>(value);
}

}  // namespace

float widen_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  if ((bits & 0x7c00U) != 0) return std::bit_cast<float>(sign | (magnitude + (112U << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3ffU) * 0x1p-24F));
}

float widen_bfloat16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

uint16_t narrow_to_float16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | ((bits + 0xfffU + ((bits >> 13) & 1U)) >> 13);
}

uint16_t narrow_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40U;
  return (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
}

Scalar load_element(const void* address, DType dtype) {
  switch (dtype) {
    case DType::Bool: return read<uint8_t>(address) != 0;
    case DType::UInt8: return int64_t{read<uint8_t>(address)};
    case DType::Int8: return int64_t{read<int8_t>(address)};
    case DType::UInt16: return int64_t{read<uint16_t>(address)};
    case DType::Int16: return int64_t{read<int16_t>(address)};
    case DType::UInt32: return int64_t{read<uint32_t>(address)};
    case DType::Int32: return int64_t{read<int32_t>(address)};
    case DType::Int64: return read<int64_t>(address);
    case DType::Float16: return double{widen_float16(read<uint16_t>(address))};
    case DType::BFloat16: return double{widen_bfloat16(read<uint16_t>(address))};
    case DType::Float32: return double{read<float>(address)};
    case DType::Float64: return read<double>(address);
    default: return load_element(address, carrier(dtype));
  }
}

void store_element(void* address, DType dtype, const Scalar& value) {
  switch (dtype) {
    case DType::Bool: return write(address, scalar_as<bool>(value));
    case DType::UInt8:
    case DType::Int8: return write(address, static_cast<uint8_t>(to_integer(value)));
    case DType::UInt16:
    case DType::Int16: return write(address, static_cast<uint16_t>(to_integer(value)));
    case DType::UInt32:
    case DType::Int32: return write(address, static_cast<uint32_t>(to_integer(value)));
    case DType::Int64: return write(address, to_integer(value));
    case DType::Float16: return write(address, narrow_to_float16(scalar_as<float>(value)));
    case DType::BFloat16: return write(address, narrow_to_bfloat16(scalar_as<float>(value)));
    case DType::Float32: return write(address, scalar_as<float>(value));
    case DType::Float64: return write(address, scalar_as<double>(value));
    default: return store_element(address, carrier(dtype), value);
  }
}

Scalar convert(const Scalar& value, DType dtype) {
  uint64_t storage = 0;
  store_element(&storage, dtype, value);
  return load_element(&storage, dtype);
}

}  // namespace roost
