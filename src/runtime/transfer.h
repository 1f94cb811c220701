#pragma once

#include "roost/tensor.h"

namespace roost {

/// Where a call's work is queued.
struct Queue {
  Device device;
  Stream stream;

  /// Any other device uses its default stream.
  Stream on(const Device& other) const { return other == device ? stream : Stream{}; }
};

Tensor allocate_tensor(DType dtype, Extents shape, const Device& device);

/// Copies between tensors of one dtype and shape, with any strides, on any devices, in the order of `queue`.
/// It waits unless both are on the queue's device.
void copy_tensor(const Tensor& to, const Tensor& from, const Queue& queue);

/// Waits for the work queued on a device's stream.
void drain(const Device& device, Stream stream);

}  // namespace roost
