#pragma once

#include "roost/onnx.h"
#include "tensors.h"

namespace roost::python {

/// From a dict whose values are `roost.Input`s or None.
OnnxInputs onnx_inputs_of(const nb::dict& described);

void bind_onnx(nb::module_& module);

}  // namespace roost::python
