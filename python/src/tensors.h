#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>
#include <string_view>

#include "roost/tensor.h"

namespace roost::python {

namespace nb = nanobind;

enum class Access : uint8_t { Read, Write };

/// Takes over the result of a call to Python's C interface, and throws if that failed.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

/// Python's `str(object)`.
inline std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

/// Throws InputError, which starts with `name`, for a dtype or a device that Roost lacks.
Tensor view_of(const nb::dlpack::dltensor& description, std::string_view name,
               std::shared_ptr<void> owner = nullptr);

/// For a tensor on the CPU or CUDA. The result points into `tensor`.
nb::dlpack::dltensor description_of(const Tensor& tensor);

/// The memory of a NumPy array or of any other DLPack producer, which the result keeps alive.
Tensor borrow_array(nb::handle array, std::string_view name, Access access);
nb::object new_array(DType dtype, const Extents& shape, std::string_view name);

/// The memory of a tensor of any library, once the work that was queued on it is done.
Tensor borrow_when_ready(nb::handle tensor, std::string_view name);

}  // namespace roost::python
