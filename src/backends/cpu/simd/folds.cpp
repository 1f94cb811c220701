#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>
#include <limits>

#include "backends/cpu/simd/scalar_operations.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// What a row's result so far is held in. Sums in Float32 would drift on a long row.
template <class T>
using Carry = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;

/// The most elements that are folded in their own type before they join the carry.
constexpr int64_t run_length = 1024;

template <MapOp Op, class T>
constexpr T identity_of() {
  using Limits = std::numeric_limits<T>;
  if (Op == MapOp::Add || Op == MapOp::Mul) return Op == MapOp::Mul ? 1 : 0;
  if (std::is_same_v<T, uint8_t>) return Op == MapOp::Min ? 1 : 0;
  if (Op == MapOp::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return Limits::has_infinity ? -Limits::infinity() : Limits::min();
}

template <MapOp Op, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (Op == MapOp::Add) return a + b;
  if constexpr (Op == MapOp::Mul) return a * b;
  if constexpr (Op == MapOp::Min) return hn::IfThenElse(hn::Or(b < a, hn::IsNaN(b)), b, a);
  if constexpr (Op == MapOp::Max) return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), b, a);
}

template <class T>
constexpr int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());

/// Folds a whole number of vectors, at least one, into the lanes of `partial`.
template <MapOp Op, class T>
HWY_INLINE void fold_lanes(T* HWY_RESTRICT partial, const T* in, int64_t count) {
  const hn::ScalableTag<T> tag;
  if constexpr (std::is_floating_point_v<T>) {
    // Four chains hide the latency of the operation.
    auto first = hn::Set(tag, identity_of<Op, T>());
    auto second = first;
    auto third = first;
    auto fourth = first;
    int64_t i = 0;
    for (; i + 4 * lanes<T> <= count; i += 4 * lanes<T>) {
      first = combine<Op>(first, hn::LoadU(tag, in + i));
      second = combine<Op>(second, hn::LoadU(tag, in + i + lanes<T>));
      third = combine<Op>(third, hn::LoadU(tag, in + i + 2 * lanes<T>));
      fourth = combine<Op>(fourth, hn::LoadU(tag, in + i + 3 * lanes<T>));
    }
    for (; i < count; i += lanes<T>) first = combine<Op>(first, hn::LoadU(tag, in + i));
    hn::StoreU(combine<Op>(combine<Op>(first, second), combine<Op>(third, fourth)), tag, partial);
  } else {
    hn::StoreU(hn::LoadU(tag, in), tag, partial);
    for (int64_t i = lanes<T>; i < count; i += lanes<T>) {
      for (int lane = 0; lane < lanes<T>; ++lane) partial[lane] = compute<Op>(partial[lane], in[i + lane]);
    }
  }
}

/// Folds rows that are too short to fill vectors, with a lane for each.
template <MapOp Op, class T>
void fold_across(T* out, const T* in, int64_t rows, int64_t columns) {
  const hn::ScalableTag<T> tag;
  const hn::RebindToSigned<decltype(tag)> index_tag;
  using Index = hn::TFromD<decltype(index_tag)>;
  std::array<Index, lanes<T>> starts;
  for (int64_t row = 0; row < rows; row += lanes<T>) {
    for (int lane = 0; lane < lanes<T>; ++lane) starts[lane] = std::min(row + lane, rows - 1) * columns;
    const auto offsets = hn::LoadU(index_tag, starts.data());
    auto result = hn::Set(tag, identity_of<Op, T>());
    for (int64_t i = 0; i < columns; ++i) result = combine<Op>(result, hn::GatherIndex(tag, in + i, offsets));
    hn::StoreU(result, tag, out + row);
  }
}

template <MapOp Op, class T>
void fold(void* out, void* carry, const void* in, int64_t rows, int64_t columns, bool starts_row) {
  if constexpr (std::is_floating_point_v<T>) {
    // A first tile this narrow is the whole row, so it leaves no carry.
    if (starts_row && columns < lane_group) {
      return fold_across<Op>(static_cast<T*>(out), static_cast<const T*>(in), rows, columns);
    }
  }
  const int64_t whole = columns - columns % lanes<T>;
  for (int64_t row = 0; row < rows; ++row) {
    const T* elements = static_cast<const T*>(in) + row * columns;
    Carry<T> result = starts_row ? identity_of<Op, T>() : static_cast<Carry<T>*>(carry)[row];
    for (int64_t first = 0; first < whole; first += run_length) {
      std::array<T, lanes<T>> partial;
      fold_lanes<Op>(partial.data(), elements + first, std::min(run_length, whole - first));
      for (const T value : partial) result = compute<Op, Carry<T>>(result, value);
    }
    for (int64_t i = whole; i < columns; ++i) result = compute<Op, Carry<T>>(result, elements[i]);
    static_cast<Carry<T>*>(carry)[row] = result;
    static_cast<T*>(out)[row] = static_cast<T>(result);
  }
}

template <MapOp Op, class T>
void scan(void* out, void* carry, const void* in, int64_t rows, int64_t columns, bool starts_row) {
  for (int64_t row = 0; row < rows; ++row) {
    Carry<T> result = starts_row ? identity_of<Op, T>() : static_cast<Carry<T>*>(carry)[row];
    for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
      result = compute<Op, Carry<T>>(result, static_cast<const T*>(in)[i]);
      static_cast<T*>(out)[i] = static_cast<T>(result);
    }
    static_cast<Carry<T>*>(carry)[row] = result;
  }
}

template <class T>
RowRoutine find_for(ReduceOp op, bool scans) {
  using enum MapOp;
  // The sum of Bools is a Bool.
  constexpr MapOp sum = std::is_same_v<T, uint8_t> ? Max : Add;
  switch (op) {
    case ReduceOp::Sum: return scans ? scan<sum, T> : fold<sum, T>;
    case ReduceOp::Product: return scans ? scan<Mul, T> : fold<Mul, T>;
    case ReduceOp::Min: return scans ? scan<Min, T> : fold<Min, T>;
    default: return scans ? scan<Max, T> : fold<Max, T>;
  }
}

}  // namespace

RowRoutine find_row_routine(ReduceOp op, DType type, bool scans) {
  return visit_arithmetic(type, [=](auto sample) { return find_for<decltype(sample)>(op, scans); });
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_row_routine);

RowRoutine fold_routine(ReduceOp op, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_row_routine)(op, type, false);
}

RowRoutine scan_routine(ReduceOp op, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_row_routine)(op, type, true);
}

}  // namespace roost::cpu
#endif
