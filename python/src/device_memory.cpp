#include "device_memory.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "core/fail.h"
#include "runtime/transfer.h"

namespace roost::python {
namespace {

void copy_between(const Tensor& to, const Tensor& from) {
  if (to.dtype() != from.dtype() || to.shape() != from.shape()) {
    fail<InputError>("expected {}{}, found {}{}", to_string(to.dtype()), to_string(to.shape()),
                     to_string(from.dtype()), to_string(from.shape()));
  }
  const nb::gil_scoped_release unlock;
  copy_tensor(to, from, {});
}

nb::ndarray<> export_memory(nb::handle self) {
  const Tensor& tensor = nb::cast<const Memory&>(self).tensor;
  if (!tensor.device().is_host() && tensor.device().kind() != "cuda")
    fail<DeviceError>("DLPack cannot describe memory on {}", to_string(tensor.device()));
  const nb::dlpack::dltensor described = description_of(tensor);
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {described.data,
          shape.size(),
          shape.data(),
          self,
          described.strides,
          described.dtype,
          described.device.device_type,
          described.device.device_id};
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<Memory>(module, "Memory")
      .def_static("of", [](nb::handle tensor) { return Memory{borrow_when_ready(tensor, "the tensor")}; })
      .def_static("empty",
                  [](const std::string& dtype, Extents shape, const std::string& device) {
                    return Memory{allocate_tensor(parse_dtype(dtype), std::move(shape), Device(device))};
                  })
      .def_static("at",
                  [](uintptr_t address, const std::string& dtype, Extents shape, const std::string& device) {
                    return Memory{Tensor::view(std::bit_cast<void*>(address), parse_dtype(dtype),
                                               std::move(shape), Device(device))};
                  })
      .def_static("pending",
                  [](const std::string& device) {
                    return Memory{Tensor::view(nullptr, DType::Bool, {0}, Device(device)), true};
                  })
      .def_prop_ro("address",
                   [](const Memory& self) { return reinterpret_cast<uintptr_t>(self.tensor.data()); })
      .def_prop_ro("dtype", [](const Memory& self) { return to_string(self.tensor.dtype()); })
      .def_prop_ro("shape", [](const Memory& self) { return self.tensor.shape(); })
      .def_prop_ro("device", [](const Memory& self) { return to_string(self.tensor.device()); })
      .def("assign",
           [](const Memory& self, nb::handle from) {
             copy_between(self.tensor, borrow_when_ready(from, "the new value"));
           })
      .def("numpy",
           [](const Memory& self) {
             nb::object array = new_array(self.tensor.dtype(), self.tensor.shape(), "the tensor");
             copy_between(borrow_array(array, "the tensor", Access::Write), self.tensor);
             return array;
           })
      .def("to_dlpack", export_memory);
}

}  // namespace roost::python
