#include "tensors.h"

#include <algorithm>
#include <array>

#include "checkpoint.h"
#include "core/fail.h"
#include "device_memory.h"
#include "pytorch.h"

namespace roost::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct Encoding {
  Code code;
  int bits;
  DType dtype;
};

constexpr std::array<Encoding, 14> encodings{{
    {Code::Float, 32, DType::Float32},
    {Code::Int, 64, DType::Int64},
    {Code::Float, 16, DType::Float16},
    {Code::Bfloat, 16, DType::BFloat16},
    {Code::Bool, 8, DType::Bool},
    {Code::Int, 32, DType::Int32},
    {Code::Float, 64, DType::Float64},
    {Code::UInt, 8, DType::UInt8},
    {Code::Int, 8, DType::Int8},
    {Code::Int, 16, DType::Int16},
    {Code::UInt, 16, DType::UInt16},
    {Code::UInt, 32, DType::UInt32},
    {Code::UInt, 64, DType::UInt64},
    {Code::Complex, 64, DType::Complex64},
}};

DType dtype_of(const nb::dlpack::dtype& dtype, std::string_view name) {
  for (const Encoding& encoding : encodings) {
    if (dtype ==
        nb::dlpack::dtype{static_cast<uint8_t>(encoding.code), static_cast<uint8_t>(encoding.bits), 1}) {
      return encoding.dtype;
    }
  }
  const Code code = static_cast<Code>(dtype.code);
  const char* kind = code == Code::Complex ? "complex" : code == Code::UInt ? "unsigned" : "special";
  fail<InputError>(
      "'{}' has a {}-bit {} dtype; expected bool, an integer up to int64, or a float of 16 to 64 bits", name,
      dtype.bits, kind);
}

Device device_of(const nb::dlpack::device& device, std::string_view name) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return {"cuda", device.device_id};
    default:
      fail<InputError>("'{}' is on a device of DLPack type {}; expected the CPU or CUDA", name,
                       device.device_type);
  }
}

template <class... Annotations>
Tensor borrow_as(nb::handle object, std::string_view name, const char* expected) {
  auto array = std::make_shared<nb::ndarray<Annotations...>>();
  const bool is_exported = nb::try_cast(object, *array, false) && array->is_valid();
  if (!is_exported || array->dtype().code > static_cast<uint8_t>(Code::Bool)) {
    // The dtypes that ml_dtypes adds to NumPy go by their bits, since not all of them can be exported.
    const nb::object dtype = nb::getattr(object, "dtype", nb::none());
    if (text_of(nb::getattr(nb::getattr(dtype, "type", dtype), "__module__", nb::none())) == "ml_dtypes") {
      const Tensor bits = borrow_as<Annotations...>(
          object.attr("view")(nb::str("u{}").format(dtype.attr("itemsize"))), name, expected);
      return bits.viewed_as(parse_dtype(text_of(dtype.attr("name"))), bits.shape(), bits.strides());
    }
    if (!is_exported)
      fail<InputError>("'{}' must be {}, but it is of type {}", name, expected,
                       nb::inst_name(object).c_str());
  }
  const nb::dlpack::dltensor description{
      .data = const_cast<void*>(static_cast<const void*>(array->data())),
      .device = {array->device_type(), array->device_id()},
      .ndim = static_cast<int32_t>(array->ndim()),
      .dtype = array->dtype(),
      .shape = const_cast<int64_t*>(array->shape_ptr()),
      .strides = const_cast<int64_t*>(array->stride_ptr()),
  };
  return view_of(description, name, array);
}

}  // namespace

Tensor view_of(const nb::dlpack::dltensor& description, std::string_view name, std::shared_ptr<void> owner) {
  const auto extents = [&](const int64_t* first) {
    return first ? Extents(first, first + description.ndim) : Extents();
  };
  Tensor tensor =
      Tensor::view(static_cast<char*>(description.data) + description.byte_offset,
                   dtype_of(description.dtype, name), extents(description.shape),
                   device_of(description.device, name), extents(description.strides), std::move(owner));
  if (!description.data && tensor.element_count() > 0) fail<InputError>("'{}' has no memory behind it", name);
  return tensor;
}

nb::dlpack::dltensor description_of(const Tensor& tensor) {
  const Encoding& encoding = *std::ranges::find(encodings, tensor.dtype(), &Encoding::dtype);
  const Device& device = tensor.device();
  return {.data = tensor.data(),
          .device = {device.is_host() ? nb::device::cpu::value : nb::device::cuda::value,
                     std::max(device.index(), 0)},
          .ndim = static_cast<int32_t>(tensor.shape().size()),
          .dtype = {static_cast<uint8_t>(encoding.code), static_cast<uint8_t>(encoding.bits), 1},
          .shape = const_cast<int64_t*>(tensor.shape().data()),
          .strides = const_cast<int64_t*>(tensor.strides().data())};
}

Tensor borrow_array(nb::handle array, std::string_view name, Access access) {
  if (nb::isinstance<Memory>(array)) return nb::cast<const Memory&>(array).tensor;
  if (nb::isinstance<LazyTensor>(array)) return borrow_lazy(array, name, access);
  return access == Access::Write
             ? borrow_as<>(array, name, "a writable tensor or array of numbers")
             : borrow_as<nb::ro>(array, name, "a tensor or an array of numbers in native byte order");
}

nb::object new_array(DType dtype, const Extents& shape, std::string_view name) {
  const bool is_extension = dtype == DType::BFloat16 || (is_opaque(dtype) && element_bytes(dtype) < 8);
  if (is_extension && !nb::borrow<nb::dict>(PyImport_GetModuleDict()).contains("ml_dtypes")) {
    fail<InputError>("'{}' is {}, which NumPy lacks; pass PyTorch tensors to get it, or import ml_dtypes",
                     name, to_string(dtype));
  }
  // Filled under the interpreter's lock, which an import may give up: a guarded static could deadlock.
  static nb::handle empty;
  if (!empty) empty = nb::object(nb::module_::import_("numpy").attr("empty")).release();
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return empty(sizes, to_string(dtype).c_str());
}

Tensor borrow_when_ready(nb::handle tensor, std::string_view name) {
  const PyTorch* torch = PyTorch::if_imported();
  if (!torch || !torch->is_tensor(tensor)) return borrow_array(tensor, name, Access::Read);
  Tensor view = torch->borrow(tensor, name, Access::Read);
  torch->wait_for(view.device());
  return view;
}

}  // namespace roost::python
