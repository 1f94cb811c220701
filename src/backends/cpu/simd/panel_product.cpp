#include <type_traits>

#include "backends/cpu/simd/convolution.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/panel_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

// The block of sums that stays in registers: 12 of AVX2's 16, or 24 of 32.
constexpr int block_vectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

template <class T>
constexpr int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
template <class T>
constexpr int64_t panel_width = (block_vectors * lanes<T>);

/// Rows [first, first + Height) of the product. Each step of the depth moves `upcoming` on by `pace` bytes.
template <class T, int Height>
void multiply_block(const PanelProduct<T>& product, int64_t first, uintptr_t upcoming, uintptr_t pace) {
  const hn::ScalableTag<T> tag;
  hn::Vec<decltype(tag)> sums[Height][block_vectors];
  const T* a[Height];
#pragma GCC unroll 8
  for (int row = 0; row < Height; ++row) {
    a[row] = product.a.data + (first + row) * product.a.pitch;
#pragma GCC unroll 4
    for (auto& sum : sums[row]) sum = hn::Zero(tag);
  }

  if (product.finish != nullptr && product.finish->residual != nullptr) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row)
      __builtin_prefetch(product.finish->residual + (first + row) * product.finish->pitch);
  }

  const T* b = product.b.data;
  const int64_t b_pitch = product.b.pitch;
  const int64_t depth = product.depth;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k, b += b_pitch, upcoming += pace) {
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    hn::Vec<decltype(tag)> right[block_vectors];
#pragma GCC unroll 4
    for (int i = 0; i < block_vectors; ++i) right[i] = hn::LoadU(tag, b + i * lanes<T>);
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row) {
      const auto left = hn::Set(tag, a[row][k]);
#pragma GCC unroll 4
      for (int i = 0; i < block_vectors; ++i) sums[row][i] = hn::MulAdd(left, right[i], sums[row][i]);
    }
  }

  const Rows<const T> start = product.start;
  if (start.data != nullptr) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < block_vectors; ++i)
        sums[row][i] += hn::LoadU(tag, start.data + (first + row) * start.pitch + i * lanes<T>);
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    if (product.finish != nullptr) return finish_sums(tag, sums, *product.finish, first, 0);
  }
  const Rows<T> c = product.c;
#pragma GCC unroll 8
  for (int row = 0; row < Height; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < block_vectors; ++i)
      hn::StoreU(sums[row][i], tag, c.data + (first + row) * c.pitch + i * lanes<T>);
  }
}

template <class T>
void multiply(const PanelProduct<T>& product) {
  static constexpr decltype(&multiply_block<T, 1>) by_height[register_rows] = {
      multiply_block<T, 1>, multiply_block<T, 2>, multiply_block<T, 3>,
      multiply_block<T, 4>, multiply_block<T, 5>, multiply_block<T, 6>};
  // Blocks of nearly equal height, since a low one has too few sums to hide the latency of each.
  const int64_t blocks = divide_up(product.rows, register_rows);
  const int64_t lower = product.rows / blocks;
  const int64_t taller_blocks = product.rows % blocks;
  const auto pace = static_cast<uintptr_t>(divide_up(panel_width<T> * sizeof(T), blocks));
  auto upcoming = reinterpret_cast<uintptr_t>(product.upcoming);
  for (int64_t block = 0, first = 0; block < blocks; ++block, upcoming += pace * product.depth) {
    const int64_t height = lower + (block < taller_blocks ? 1 : 0);
    if (product.upcoming == nullptr) {
      by_height[height - 1](product, first, reinterpret_cast<uintptr_t>(&product), 0);
    } else {
      by_height[height - 1](product, first, upcoming, pace);
    }
    first += height;
  }
}

}  // namespace

ProductRoutine<float> find_float_product() { return {panel_width<float>, multiply<float>}; }
ProductRoutine<double> find_double_product() { return {panel_width<double>, multiply<double>}; }

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_float_product);
HWY_EXPORT(find_double_product);

template <>
ProductRoutine<float> product_routine() {
  return HWY_DYNAMIC_DISPATCH(find_float_product)();
}

template <>
ProductRoutine<double> product_routine() {
  return HWY_DYNAMIC_DISPATCH(find_double_product)();
}

}  // namespace roost::cpu
#endif
