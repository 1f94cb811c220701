#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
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

  /// A row-major host tensor of DType::String. Each element is a pointer to a std::string that the tensor
  /// keeps alive, or null for an empty one.
  static Tensor strings(Extents shape, std::vector<std::string> values);

  void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  const Device& device() const { return device_; }

  int64_t element_count() const;
  /// The bytes of a row-major copy.
  int64_t byte_count() const { return element_count() * element_bytes(dtype_); }
  bool is_contiguous() const;

  /// The element at a row-major position of a host tensor. An opaque one gives its bits.
  Scalar at(int64_t position) const;
  /// The same for DType::String. It lasts as long as the tensor.
  std::string_view text_at(int64_t position) const;
  /// The same memory, kept alive in the same way, seen from `offset` bytes on as another tensor.
  Tensor viewed_as(DType dtype, Extents shape, Extents strides = {}, int64_t offset = 0) const;

 private:
  void* data_ = nullptr;
  DType dtype_ = DType::Float32;
  Extents shape_;
  Extents strides_;
  Device device_;
  std::shared_ptr<void> owner_;
};

/// What an engine may take or give: nothing, for an optional that is empty; a tensor; or a sequence.
using Datum = std::variant<std::monostate, Tensor, std::vector<Tensor>>;

/// Gives the memory for an engine's output `index`, with its dtype, any strides, on any device.
using OutputProvider = std::function<Tensor(size_t index, const Extents& shape)>;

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
