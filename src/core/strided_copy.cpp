#include "core/strided_copy.h"

#include <cstring>

namespace roost {
namespace {

template <int64_t Bytes>
void copy_block(char* to, const char* from, std::span<const CopyAxis> axes) {
  const auto [extent, to_stride, from_stride] = axes.front();
  if (axes.size() > 1) {
    for (int64_t i = 0; i < extent; ++i) {
      copy_block<Bytes>(to + i * to_stride * Bytes, from + i * from_stride * Bytes, axes.subspan(1));
    }
  } else if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, extent * Bytes);
  } else {
    for (int64_t i = 0; i < extent; ++i)
      std::memcpy(to + i * to_stride * Bytes, from + i * from_stride * Bytes, Bytes);
  }
}

}  // namespace

std::vector<CopyAxis> copy_axes(const Tensor& to, const Tensor& from) {
  std::vector<CopyAxis> axes;
  for (size_t i = 0; i < to.shape().size(); ++i) {
    const CopyAxis axis{to.shape()[i], to.strides()[i], from.strides()[i]};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().to_stride == axis.to_stride * axis.extent &&
        axes.back().from_stride == axis.from_stride * axis.extent) {
      axes.back() = {axes.back().extent * axis.extent, axis.to_stride, axis.from_stride};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

Tensor copy_strings(const Tensor& from) {
  std::vector<std::string> values(from.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = from.text_at(i);
  return Tensor::strings(from.shape(), std::move(values));
}

void copy_on_host(const Tensor& to, const Tensor& from) {
  if (to.element_count() == 0) return;
  auto* target = static_cast<char*>(to.data());
  const auto* source = static_cast<const char*>(from.data());
  const std::vector<CopyAxis> axes = copy_axes(to, from);
  switch (element_bytes(to.dtype())) {
    case 1: return copy_block<1>(target, source, axes);
    case 2: return copy_block<2>(target, source, axes);
    case 4: return copy_block<4>(target, source, axes);
    case 8: return copy_block<8>(target, source, axes);
    default: return copy_block<16>(target, source, axes);
  }
}

}  // namespace roost
