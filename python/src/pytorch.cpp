#include "pytorch.h"

#include <vector>

#include "core/fail.h"

namespace roost::python {
namespace {

nb::object interned(const char* text) { return checked(PyUnicode_InternFromString(text)); }

}  // namespace

std::shared_ptr<void> keep_alive(nb::object object) {
  return {object.release().ptr(), [](void* held) {
            const nb::gil_scoped_acquire lock;
            Py_DECREF(static_cast<PyObject*>(held));
          }};
}

const PyTorch* PyTorch::if_imported() {
  // Set under the interpreter's lock and never freed, since it would outlive the interpreter.
  static const PyTorch* instance = nullptr;
  if (instance) return instance;
  // None stands there for a module that may not be imported.
  const PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (module && module != Py_None) instance = new PyTorch(nb::module_::import_("torch"));
  return instance;
}

PyTorch::PyTorch(nb::handle module)
    : module_(nb::borrow(module)),
      tensor_type_(module.attr("Tensor")),
      is_negated_(tensor_type_.attr("is_neg")),
      empty_(module.attr("empty")),
      empty_keywords_(nb::make_tuple(interned("dtype"), interned("device"))) {
  const nb::object capsule = nb::getattr(tensor_type_, DLPackExchange::attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), DLPackExchange::capsule_name)) {
    exchange_ =
        static_cast<const DLPackExchange*>(PyCapsule_GetPointer(capsule.ptr(), DLPackExchange::capsule_name));
  }
  while (exchange_ && exchange_->major_version != 1) exchange_ = exchange_->previous_major_version;
  if (!exchange_ || !exchange_->describe) {
    fail<UnsupportedError>("Roost needs PyTorch 2.11 or later, but found {}",
                           text_of(module.attr("__version__")));
  }
}

Tensor PyTorch::view(nb::handle plain_tensor, std::string_view name, std::shared_ptr<void> owner) const {
  nb::dlpack::dltensor description;
  if (exchange_->describe(plain_tensor.ptr(), &description) != 0) {
    PyErr_Clear();
    fail<InputError>(
        "'{}' must be a dense tensor with memory on the CPU or a GPU, but it is a {} tensor on {}", name,
        text_of(plain_tensor.attr("layout")), text_of(plain_tensor.attr("device")));
  }
  return view_of(description, name, std::move(owner));
}

Tensor PyTorch::borrow(nb::handle tensor, std::string_view name, Access access) const {
  // A subclass that intercepts operators, as a fake tensor does, need not keep its values in its storage.
  if (!tensor.type().is(tensor_type_) &&
      !nb::getattr(tensor.type(), "__torch_dispatch__").is(nb::getattr(tensor_type_, "__torch_dispatch__"))) {
    fail<InputError>("'{}' must be a tensor that holds its own values, but it is a {}", name,
                     nb::inst_name(tensor).c_str());
  }
  if (!checked(PyObject_CallOneArg(is_negated_.ptr(), tensor.ptr())).is(Py_True)) return view(tensor, name);
  if (access == Access::Write) fail<InputError>("'{}' is written to, so it cannot be a negated view", name);
  const nb::object resolved = tensor.attr("resolve_neg")();
  return view(resolved, name, keep_alive(resolved));
}

bool PyTorch::has_accelerator(const Device& device) const {
  const nb::object cuda = module_.attr("cuda");
  if (device.kind() != "cuda" || device.index() < 0 || !nb::cast<bool>(cuda.attr("is_available")()))
    return false;
  cuda.attr("init")();
  return device.index() < nb::cast<int>(cuda.attr("device_count")());
}

bool PyTorch::has_started(const Device& device) const {
  if (device.kind() != "cuda") return false;
  const nb::object cuda = module_.attr("cuda");
  return nb::cast<bool>(cuda.attr("is_initialized")()) &&
         device.index() < nb::cast<int>(cuda.attr("device_count")());
}

PyTorch::Place PyTorch::place(DType dtype, const Device& device) const {
  const std::string device_name = has_accelerator(device) ? to_string(device) : "cpu";
  return {module_.attr(to_string(dtype).c_str()), module_.attr("device")(device_name.c_str())};
}

nb::object PyTorch::new_tensor(const Place& place, const Extents& shape) const {
  // PyTorch reads separate sizes faster than a tuple of them.
  std::vector<nb::object> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(nb::int_(size));
  if (shape.empty()) sizes.push_back(nb::make_tuple());
  std::vector<PyObject*> arguments;
  arguments.reserve(sizes.size() + 2);
  for (const nb::object& size : sizes) arguments.push_back(size.ptr());
  arguments.insert(arguments.end(), {place.dtype.ptr(), place.device.ptr()});
  nb::object tensor =
      checked(PyObject_Vectorcall(empty_.ptr(), arguments.data(), sizes.size(), empty_keywords_.ptr()));
  if (!tensor.type().is(tensor_type_)) {
    fail<InputError>("an engine needs real tensors, but torch.empty gives a {} here",
                     nb::inst_name(tensor).c_str());
  }
  return tensor;
}

nb::object PyTorch::lend(const Tensor& tensor) const {
  auto* held = new Tensor(tensor);
  auto* owned = new DLPackOwnedTensor{.context = held,
                                      .release =
                                          [](DLPackOwnedTensor* self) {
                                            delete static_cast<Tensor*>(self->context);
                                            delete self;
                                          },
                                      .description = description_of(*held)};
  void* object = nullptr;
  if (exchange_->import_owned(owned, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

Stream PyTorch::current_stream(const Device& device) const {
  Stream stream;
  if (exchange_->current_stream(nb::device::cuda::value, device.index(), &stream.handle) != 0)
    throw nb::python_error();
  return stream;
}

void PyTorch::wait_for(const Device& device) const {
  if (!device.is_host()) module_.attr("cuda").attr("current_stream")(device.index()).attr("synchronize")();
}

}  // namespace roost::python
