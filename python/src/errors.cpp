#include "errors.h"

#include <nanobind/nanobind.h>

#include "roost/error.h"

namespace roost::python {
namespace {

namespace nb = nanobind;

const char* class_name(const Error& error) {
  if (dynamic_cast<const DeviceError*>(&error)) return "DeviceError";
  if (dynamic_cast<const InputError*>(&error)) return "InputError";
  if (dynamic_cast<const WeightError*>(&error)) return "WeightError";
  if (dynamic_cast<const FormatError*>(&error)) return "FormatError";
  if (dynamic_cast<const UnsupportedError*>(&error)) return "UnsupportedError";
  return "Error";
}

void raise(const Error& error) {
  const nb::object errors = nb::steal(PyImport_ImportModule("roost.errors"));
  const nb::object type =
      nb::steal(errors ? PyObject_GetAttrString(errors.ptr(), class_name(error)) : nullptr);
  if (type) PyErr_Format(type.ptr(), "%s", error.what());
}

}  // namespace

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& exception, void* /*payload*/) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      raise(error);
    }
  });
}

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    raise(error);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace roost::python
