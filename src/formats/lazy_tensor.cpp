#include <algorithm>

#include "core/fail.h"
#include "core/strided_copy.h"
#include "formats/storage.h"

namespace roost {
namespace {

void expect_bytes(const LazyTensor& tensor) {
  if (tensor.is_fake) {
    fail<WeightError>("expected a tensor with data, found a fake {} tensor of shape {}",
                      to_string(tensor.dtype), to_string(tensor.shape));
  }
}

Tensor view(const LazyTensor& tensor, std::shared_ptr<void> memory, const Device& device) {
  // An empty view may start anywhere.
  const int64_t offset = std::ranges::count(tensor.shape, 0) > 0 ? 0 : tensor.storage_offset;
  void* data = static_cast<char*>(memory.get()) + offset * element_bytes(tensor.dtype);
  return Tensor::view(data, tensor.dtype, tensor.shape, device, tensor.strides, std::move(memory));
}

void negate_integer(unsigned char* bytes, int64_t width) {
  bool carry = true;
  for (int64_t i = 0; i < width; ++i) {
    bytes[i] = static_cast<unsigned char>(~bytes[i] + (carry ? 1 : 0));
    carry = carry && bytes[i] == 0;
  }
}

/// A row-major copy with the lazy negation and conjugation applied.
Tensor with_signs(const LazyTensor& tensor, const Tensor& saved) {
  const DType dtype = tensor.dtype;
  const int64_t width = formats::number_bytes(dtype);
  const bool is_complex = width < element_bytes(dtype);
  if (!is_complex && !is_float(dtype) && !is_integer(dtype))
    fail<UnsupportedError>("a lazily negated {} tensor is not supported", to_string(dtype));
  Tensor result = Tensor::empty(dtype, tensor.shape);
  copy_on_host(result, saved);

  auto* bytes = static_cast<unsigned char*>(result.data());
  for (int64_t part = 0, count = result.byte_count() / width; part < count; ++part, bytes += width) {
    const bool imaginary = is_complex && part % 2 == 1;
    if (tensor.negated == (imaginary && tensor.conjugated)) continue;
    if (is_integer(dtype)) {
      negate_integer(bytes, width);
    } else {
      bytes[width - 1] ^= 0x80;
    }
  }
  return result;
}

}  // namespace

Tensor LazyTensor::read() const {
  expect_bytes(*this);
  const Tensor saved = view(*this, storage->load(Device()), Device());
  return negated || conjugated ? with_signs(*this, saved) : saved;
}

Tensor LazyTensor::load() const {
  expect_bytes(*this);
  if (device.is_host()) return read();
  return negated || conjugated ? copy_to(read(), device) : view(*this, storage->load(device), device);
}

}  // namespace roost
