#pragma once

#include "tensors.h"

namespace roost::python {

/// A tensor on any device, for callers who have no library that can hold one there.
struct Memory {
  Tensor tensor;
  /// It is an output that is yet to be allocated, on the device of `tensor`.
  bool is_pending = false;
};

void bind_memory(nb::module_& module);

}  // namespace roost::python
