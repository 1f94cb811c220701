#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/conversions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <bit>
#include <limits>

#include "backends/cpu/simd/scalar_operations.h"
#include "core/elements.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class From, class To, To (*Convert)(From)>
void each(void* HWY_RESTRICT out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
  for (int64_t first = 0; first < count; first += lane_group) {
    for (int i = 0; i < lane_group; ++i) {
      static_cast<To*>(out)[first + i] = Convert(static_cast<const From*>(a)[first + i]);
    }
  }
}

template <class From, class To>
HWY_INLINE To cast_one(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // C++ leaves a value that does not fit undefined; this agrees with `convert`.
    return std::abs(value) < From(0x1p63) ? static_cast<To>(value) : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
constexpr MapRoutine cast = each<From, To, cast_one<From, To>>;

template <class From>
HWY_INLINE uint8_t is_nonzero(From value) {
  return value != 0;
}

HWY_INLINE float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

HWY_INLINE uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t nearest_even = bits + 0x7FFF + ((bits >> 16) & 1);
  const uint32_t quiet_nan = bits | 0x400000;
  return (std::isnan(value) ? quiet_nan : nearest_even) >> 16;
}

#if ROOST_PORTABLE_TARGET
constexpr MapRoutine from_float16 = each<uint16_t, float, widen_float16>;
constexpr MapRoutine to_float16 = each<float, uint16_t, narrow_to_float16>;
#else
constexpr hn::ScalableTag<float> floats;
constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> halves;
constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> half_bits;

void from_float16(void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; i += hn::MaxLanes(floats)) {
    const auto bits = hn::LoadU(half_bits, static_cast<const uint16_t*>(a) + i);
    hn::StoreU(hn::PromoteTo(floats, hn::BitCast(halves, bits)), floats, static_cast<float*>(out) + i);
  }
}

void to_float16(void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; i += hn::MaxLanes(floats)) {
    const auto narrowed = hn::DemoteTo(halves, hn::LoadU(floats, static_cast<const float*>(a) + i));
    hn::StoreU(hn::BitCast(half_bits, narrowed), half_bits, static_cast<uint16_t*>(out) + i);
  }
}
#endif

template <class From>
MapRoutine find_cast(DType to) {
  if (to == DType::Bool) return each<From, uint8_t, is_nonzero<From>>;
  if (to == DType::Int64) return cast<From, int64_t>;
  return to == DType::Float32 ? cast<From, float> : cast<From, double>;
}

}  // namespace

MapRoutine find_conversion(DType from, DType to) {
  switch (from) {
    case DType::UInt8: return cast<uint8_t, int64_t>;
    case DType::Int8: return cast<int8_t, int64_t>;
    case DType::UInt16: return cast<uint16_t, int64_t>;
    case DType::Int16: return cast<int16_t, int64_t>;
    case DType::UInt32: return cast<uint32_t, int64_t>;
    case DType::Int32: return cast<int32_t, int64_t>;
    case DType::Float16: return from_float16;
    case DType::BFloat16: return each<uint16_t, float, from_bfloat16>;
    default: break;
  }
  switch (to) {
    case DType::UInt8:
    case DType::Int8: return cast<int64_t, uint8_t>;
    case DType::UInt16:
    case DType::Int16: return cast<int64_t, uint16_t>;
    case DType::UInt32:
    case DType::Int32: return cast<int64_t, uint32_t>;
    case DType::Float16: return to_float16;
    case DType::BFloat16: return each<float, uint16_t, to_bfloat16>;
    default: return visit_arithmetic(from, [to](auto sample) { return find_cast<decltype(sample)>(to); });
  }
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_conversion);

MapRoutine convert_routine(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_conversion)(from, to); }

}  // namespace roost::cpu
#endif
