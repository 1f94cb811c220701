#include "roost/tensor.h"

#include <algorithm>
#include <bit>
#include <new>

#include "core/elements.h"
#include "core/fail.h"
#include "core/text.h"

namespace roost {

Tensor Tensor::view(void* data, DType dtype, Extents shape, Device device, Extents strides,
                    std::shared_ptr<void> owner) {
  int64_t bytes = element_bytes(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      fail<InputError>("a tensor cannot have the shape {}", to_string(shape));
    }
  }
  if (strides.empty()) {
    strides.assign(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  } else if (strides.size() != shape.size()) {
    fail<InputError>("a tensor of shape {} cannot have the strides {}", to_string(shape), to_string(strides));
  }
  Tensor tensor;
  tensor.data_ = data;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  tensor.device_ = std::move(device);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::empty(DType dtype, Extents shape) {
  static constexpr std::align_val_t alignment{64};
  Tensor tensor = view(nullptr, dtype, std::move(shape));
  tensor.data_ = ::operator new(tensor.byte_count(), alignment);
  tensor.owner_ = {tensor.data_, [](void* data) { ::operator delete(data, alignment); }};
  return tensor;
}

Tensor Tensor::of(DType dtype, Extents shape, std::span<const Scalar> values) {
  Tensor tensor = empty(dtype, std::move(shape));
  if (tensor.element_count() != std::ssize(values)) {
    fail<InputError>("a tensor of shape {} needs {} values, found {}", to_string(tensor.shape_),
                     tensor.element_count(), values.size());
  }
  auto* address = static_cast<char*>(tensor.data_);
  for (const Scalar& value : values) {
    store_element(address, dtype, value);
    address += element_bytes(dtype);
  }
  return tensor;
}

Tensor Tensor::strings(Extents shape, std::vector<std::string> values) {
  struct Storage {
    std::vector<std::string> values;
    std::vector<const std::string*> elements;
  };
  const auto storage = std::make_shared<Storage>(Storage{std::move(values), {}});
  for (const std::string& value : storage->values) storage->elements.push_back(&value);
  Tensor tensor =
      view(static_cast<void*>(storage->elements.data()), DType::String, std::move(shape), {}, {}, storage);
  if (tensor.element_count() != std::ssize(storage->values)) {
    fail<InputError>("a tensor of shape {} needs {} strings, found {}", to_string(tensor.shape_),
                     tensor.element_count(), storage->values.size());
  }
  return tensor;
}

Tensor Tensor::viewed_as(DType dtype, Extents shape, Extents strides, int64_t offset) const {
  return view(static_cast<char*>(data_) + offset, dtype, std::move(shape), device_, std::move(strides),
              owner_);
}

std::string_view Tensor::text_at(int64_t position) const {
  if (dtype_ != DType::String) fail<InputError>("expected a tensor of strings, found {}", to_string(dtype_));
  const auto* text = std::bit_cast<const std::string*>(scalar_as<int64_t>(at(position)));
  return text == nullptr ? std::string_view() : *text;
}

int64_t Tensor::element_count() const {
  int64_t count = 1;
  for (const int64_t extent : shape_) count *= extent;
  return count;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  bool dense = true;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    dense = dense && (shape_[axis] == 1 || strides_[axis] == expected);
    expected *= shape_[axis];
  }
  return dense || expected == 0;
}

Scalar Tensor::at(int64_t position) const {
  if (!device_.is_host())
    fail<DeviceError>("expected a tensor on the cpu, found one on {}", to_string(device_));
  if (position < 0 || position >= element_count()) {
    fail<InputError>("position {} is outside a tensor of shape {}", position, to_string(shape_));
  }
  int64_t offset = 0;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    offset += position % shape_[axis] * strides_[axis];
    position /= shape_[axis];
  }
  return load_element(static_cast<const char*>(data_) + offset * element_bytes(dtype_), dtype_);
}

std::string to_string(const Extents& extents) {
  return "[" + join(extents, ", ", [](int64_t extent) { return std::to_string(extent); }) + "]";
}

}  // namespace roost
