#pragma once

#include "roost/checkpoint.h"
#include "tensors.h"

namespace roost::python {

/// What a `roost.Tensor` holds, which it then keeps: on its GPU if it has one, and else on the host.
Tensor borrow_lazy(nb::handle tensor, std::string_view name, Access access);

void bind_checkpoint(nb::module_& module);

}  // namespace roost::python
