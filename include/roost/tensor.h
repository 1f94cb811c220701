#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "roost/device.h"
#include "roost/dtype.h"

namespace roost {

using Extents = std::vector<int64_t>;

/// One element: a bool, any integer or any float.
using Scalar = std::variant<bool, int64_t, double>;

/// A handle to strided memory on a device. Copies share the memory.
class Tensor {
 public:
  Tensor() = default;

  /// Borrows `data`. Strides count elements, may be zero or negative, and default to row-major.
  /// `owner`, if given, is held for as long as the tensor lives.
  static Tensor view(void* data, DType dtype, Extents shape, Device device = {}, Extents strides = {},
                     std::shared_ptr<void> owner = nullptr);
  /// Uninitialised row-major host memory.
  static Tensor empty(DType dtype, Extents shape);
  /// A row-major host tensor of `values`, each converted to `dtype`.
  static Tensor of(DType dtype, Extents shape, std::span<const Scalar> values);

  void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  const Device& device() const { return device_; }

  int64_t element_count() const;
  /// The bytes of a row-major copy.
  int64_t byte_count() const { return element_count() * element_bytes(dtype_); }
  bool is_contiguous() const;

  /// The element at a row-major position of a host tensor.
  Scalar at(int64_t position) const;

 private:
  void* data_ = nullptr;
  DType dtype_ = DType::Float32;
  Extents shape_;
  Extents strides_;
  Device device_;
  std::shared_ptr<void> owner_;
};

using TensorMap = std::map<std::string, Tensor, std::less<>>;

/// A row-major copy of `tensor` in new memory on `device`. Waits for the copy.
Tensor copy_to(const Tensor& tensor, const Device& device);

/// The value that a tensor of `dtype` holds after `value` is stored in it.
Scalar convert(const Scalar& value, DType dtype);

template <class T>
T scalar_as(const Scalar& value) {
  return std::visit([](auto held) { return static_cast<T>(held); }, value);
}

std::string to_string(const Extents& extents);

}  // namespace roost
