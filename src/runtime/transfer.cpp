#include "runtime/transfer.h"

#include "core/fail.h"
#include "core/strided_copy.h"
#include "target/backend.h"

namespace roost {
namespace {

Tensor allocate_like(const Tensor& tensor, const Device& device) {
  return allocate_tensor(tensor.dtype(), tensor.shape(), device);
}

void copy_and_wait(const Tensor& to, const Tensor& from, const Queue& queue) {
  const Device& device = from.device().is_host() ? to.device() : from.device();
  const auto copy_through = [&](const Device& middle) {
    const Tensor staged = allocate_like(from, middle);
    copy_and_wait(staged, from, queue);
    copy_and_wait(to, staged, queue);
  };
  if (to.device() == from.device()) {
    backend_for(device).copy(to, from, queue.on(device));
    drain(device, queue.on(device));
  } else if (!from.is_contiguous()) {
    copy_through(from.device());
  } else if (!to.is_contiguous()) {
    copy_through(to.device());
  } else if (!to.device().is_host() && !from.device().is_host()) {
    copy_through(Device());
  } else {
    backend_for(device).copy(to, from, queue.on(device));
  }
}

}  // namespace

Tensor allocate_tensor(DType dtype, Extents shape, const Device& device) {
  const int64_t bytes = Tensor::view(nullptr, dtype, shape).byte_count();
  const std::shared_ptr<void> memory = backend_for(device).allocate(device, std::max<int64_t>(bytes, 1));
  return Tensor::view(memory.get(), dtype, std::move(shape), device, {}, memory);
}

void copy_tensor(const Tensor& to, const Tensor& from, const Queue& queue) {
  if (to.element_count() == 0) return;
  if (to.device() == queue.device && from.device() == queue.device) {
    backend_for(queue.device).copy(to, from, queue.stream);
  } else {
    copy_and_wait(to, from, queue);
  }
}

void drain(const Device& device, Stream stream) {
  if (const auto event = backend_for(device).make_event(device)) {
    event->record(stream);
    event->wait();
  }
}

Tensor copy_to(const Tensor& tensor, const Device& device) {
  if (tensor.dtype() == DType::String) {
    if (!device.is_host())
      fail<DeviceError>("strings stay on the host, so they cannot go to {}", to_string(device));
    return copy_strings(tensor);
  }
  const bool is_named = device.index() != Device::unspecified;
  Tensor copy =
      allocate_like(tensor, is_named ? device : Device(device.kind(), backend_for(device).default_index()));
  copy_tensor(copy, tensor, {});
  return copy;
}

}  // namespace roost
