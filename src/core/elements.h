#pragma once

#include <cstdint>

#include "roost/tensor.h"

namespace roost {

/// Conversions between Float32 and the bits of the 16-bit floats. Narrowing rounds to nearest even.
float widen_float16(uint16_t bits);
float widen_bfloat16(uint16_t bits);
uint16_t narrow_to_float16(float value);
uint16_t narrow_to_bfloat16(float value);

Scalar load_element(const void* address, DType dtype);
void store_element(void* address, DType dtype, const Scalar& value);

}  // namespace roost
