#pragma once

#include <nanobind/nanobind.h>

namespace roost::python {

void bind_engine(nanobind::module_& module);
void bind_frontend(nanobind::module_& module);

}  // namespace roost::python
