#include "runtime/conversion.h"

#include <cstring>

#include "runtime/transfer.h"

namespace roost {

Tensor made_dense(const Tensor& tensor, int threads) {
  const Device& device = tensor.device();
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.data()) % element_bytes(tensor.dtype()) == 0;
  if (tensor.is_contiguous() && (is_aligned || device.is_host())) return tensor;
  if (!device.is_host()) return copy_to(tensor, device);
  Tensor dense = allocate_tensor(tensor.dtype(), tensor.shape(), device);
  const Move move{dense.data(), tensor.data(), tensor.dtype(), tensor.dtype(), copy_axes(dense, tensor)};
  mover_for(device).move(device, {&move, 1}, threads);
  return dense;
}

Converted converted(const Tensor& dense, DType dtype, int threads) {
  if (dense.dtype() == dtype) return {dense};
  const Device& device = dense.device();
  if (!mover_for(device).converts()) return converted(copy_to(dense, Device()), dtype, threads);
  Tensor result = allocate_tensor(dtype, dense.shape(), device);
  if (result.element_count() == 0) return {result};
  const Move move{result.data(),
                  dense.data(),
                  dtype,
                  dense.dtype(),
                  {{dense.element_count(), 1, 1}},
                  !converts_exactly(dense.dtype(), dtype)};
  return {result, mover_for(device).move(device, {&move, 1}, threads).has_value()};
}

bool are_equal_as(DType dtype, const Tensor& first, const Tensor& second) {
  if (first.data() == second.data() && first.strides() == second.strides() &&
      first.dtype() == second.dtype() && first.device() == second.device())
    return true;
  if (dtype == DType::String) {
    for (int64_t i = 0; i < first.element_count(); ++i) {
      if (first.text_at(i) != second.text_at(i)) return false;
    }
    return true;
  }
  const auto on_host = [&](const Tensor& tensor) {
    return converted(tensor.device().is_host() ? made_dense(tensor, 1) : copy_to(tensor, Device()), dtype, 1)
        .tensor;
  };
  const Tensor one = on_host(first);
  return one.byte_count() == 0 || std::memcmp(one.data(), on_host(second).data(), one.byte_count()) == 0;
}

}  // namespace roost
