#include <nanobind/stl/string.h>

#include "bindings.h"
#include "checkpoint.h"
#include "device_memory.h"
#include "errors.h"
#include "onnx.h"
#include "roost/backends.h"
#include "shutdown.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  // An engine that a global or a daemon thread holds at exit is no leak.
  nb::set_leak_warnings(false);
  roost::python::translate_errors();
  module.attr("version") = ROOST_VERSION;
  module.def("parse_device", [](const std::string& name) {
    const roost::Device device(name);
    return nb::make_tuple(device.kind(), device.index());
  });
  module.def("load_backend", roost::load_backend, nb::call_guard<nb::gil_scoped_release>());
  module.def("devices", [] {
    nb::list names;
    for (const roost::Device& device : roost::devices()) names.append(to_string(device));
    return names;
  });
  roost::python::finish_calls_at_exit();
  roost::python::register_pytorch_fallback();
  roost::python::bind_frontend(module);
  roost::python::bind_memory(module);
  roost::python::bind_checkpoint(module);
  roost::python::bind_onnx(module);
  roost::python::bind_exported(module);
  roost::python::bind_engine_file(module);
  roost::python::bind_engine(module);
}
