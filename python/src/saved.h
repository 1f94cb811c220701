#pragma once

#include <string>

#include "roost/checkpoint.h"
#include "tensors.h"

namespace roost::python {

/// Keeps what is shared shared, cycles included. `builder` is a `roost._checkpoint.Builder`.
nb::object to_python(const Saved& root, nb::handle builder, const std::string& file_name);

}  // namespace roost::python
