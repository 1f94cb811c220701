#pragma once

#include "dlpack_exchange.h"
#include "tensors.h"

namespace roost::python {

/// Holds an object for a Tensor, which may be dropped without the interpreter's lock.
std::shared_ptr<void> keep_alive(nb::object object);

/// PyTorch, reached through its Python objects so that nothing links against it.
class PyTorch {
 public:
  /// Null until the program has imported torch.
  static const PyTorch* if_imported();

  /// Where a tensor is to be made.
  struct Place {
    nb::object dtype;
    nb::object device;
  };

  bool is_tensor(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr()));
  }
  /// The caller keeps `tensor` alive.
  Tensor borrow(nb::handle tensor, std::string_view name, Access access) const;
  nb::object from_dlpack(nb::handle array) const { return module_.attr("from_dlpack")(array); }

  /// Whether PyTorch can hold tensors on an accelerator.
  bool has_accelerator(const Device& device) const;
  /// Whether it may have queued work there already.
  bool has_started(const Device& device) const;
  /// On the host if PyTorch has no such device.
  Place place(DType dtype, const Device& device) const;
  /// An ordinary tensor from PyTorch's allocator, which belongs to the current stream of its device.
  nb::object new_tensor(const Place& place, const Extents& shape) const;
  Tensor view(nb::handle plain_tensor, std::string_view name, std::shared_ptr<void> owner = nullptr) const;
  /// A tensor over the same memory, which it does not own.
  nb::object lend(const Tensor& tensor) const;

  Stream current_stream(const Device& device) const;
  /// Waits for the current stream of a GPU.
  void wait_for(const Device& device) const;

 private:
  explicit PyTorch(nb::handle module);

  nb::object module_;
  nb::object tensor_type_;
  nb::object is_negated_;
  nb::object empty_;
  nb::object empty_keywords_;
  const DLPackExchange* exchange_ = nullptr;
};

}  // namespace roost::python
