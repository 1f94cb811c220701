#include "checkpoint.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "core/fail.h"
#include "formats/storage.h"
#include "saved.h"

namespace roost::python {
namespace {

Tensor fetch(const LazyTensor& tensor, bool on_host) {
  const nb::gil_scoped_release unlock;
  return on_host || tensor.device.kind() != "cuda" ? tensor.read() : tensor.load();
}

template <class... Framework>
nb::ndarray<Framework...> exported(const Tensor& tensor, nb::dlpack::dtype dtype) {
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const bool on_host = tensor.device().is_host();
  return {tensor.data(),
          shape.size(),
          shape.data(),
          owner,
          tensor.strides().data(),
          dtype,
          on_host ? nb::device::cpu::value : nb::device::cuda::value,
          on_host ? 0 : tensor.device().index()};
}

/// The bytes that the tensor views, as a NumPy array or else a DLPack capsule, with its offset and strides.
nb::tuple bytes_of(const LazyTensor& self, bool on_host) {
  const Tensor tensor = fetch(self, on_host);
  const bool is_copy = self.negated || self.conjugated;
  const int64_t offset = is_copy || tensor.element_count() == 0 ? 0 : self.storage_offset;
  const Tensor bytes =
      tensor.viewed_as(DType::UInt8, {is_copy ? tensor.byte_count() : self.storage->record().bytes}, {},
                       -offset * element_bytes(self.dtype));
  const nb::dlpack::dtype dtype = nb::dtype<uint8_t>();
  return nb::make_tuple(
      on_host ? nb::cast(exported<nb::numpy>(bytes, dtype)) : nb::cast(exported<>(bytes, dtype)), offset,
      tensor.strides());
}

/// DLPack's codes for the types that engines neither take nor give through it.
constexpr std::array<std::pair<DType, nb::dlpack::dtype>, 8> special_dtypes{{
    {DType::Complex32, {5, 32, 1}},
    {DType::Complex128, {5, 128, 1}},
    {DType::Float8E4M3FN, {10, 8, 1}},
    {DType::Float8E4M3FNUZ, {11, 8, 1}},
    {DType::Float8E5M2, {12, 8, 1}},
    {DType::Float8E5M2FNUZ, {13, 8, 1}},
    {DType::Float8E8M0, {14, 8, 1}},
    {DType::Float4E2M1Pair, {17, 4, 2}},
}};

nb::ndarray<> capsule_of(const LazyTensor& self, bool on_host, bool copy) {
  if (self.dtype > DType::Float4E2M1Pair)
    fail<UnsupportedError>("DLPack cannot describe {} with a byte for each element", to_string(self.dtype));
  Tensor tensor = fetch(self, on_host);
  if (copy) tensor = copy_to(tensor, tensor.device());
  for (const auto& [dtype, code] : special_dtypes) {
    if (dtype == self.dtype) return exported<>(tensor, code);
  }
  return exported<>(tensor, description_of(tensor).dtype);
}

nb::object load(const std::filesystem::path& path, nb::handle map_location, bool fake, nb::handle builder) {
  CheckpointOptions options{.map_location = nullptr, .fake = fake};
  if (!map_location.is_none()) {
    options.map_location = [&](const Device& saved) {
      const nb::gil_scoped_acquire lock;
      const nb::object device = map_location(to_string(saved));
      return device.is_none() ? std::nullopt : std::optional(Device(text_of(device)));
    };
  }
  const Checkpoint checkpoint = [&] {
    const nb::gil_scoped_release unlock;
    return load_checkpoint(path, options);
  }();
  return to_python(checkpoint.root(), builder, path.string());
}

}  // namespace

Tensor borrow_lazy(nb::handle tensor, std::string_view name, Access access) {
  const auto& lazy = nb::cast<const LazyTensor&>(tensor);
  if (lazy.is_fake) fail<InputError>("'{}' must have values, but it is a fake tensor", name);
  if (access == Access::Write && (lazy.negated || lazy.conjugated))
    fail<InputError>("'{}' is written to, so it cannot be a negated view", name);
  tensor.attr("_keep")(lazy.device.kind() != "cuda");
  return fetch(lazy, false);
}

void bind_checkpoint(nb::module_& module) {
  nb::class_<LazyTensor>(module, "LazyTensor")
      .def(nb::init<const LazyTensor&>())
      .def_prop_ro("shape", [](const LazyTensor& self) { return nb::tuple(nb::cast(self.shape)); })
      .def_prop_ro("strides", [](const LazyTensor& self) { return nb::tuple(nb::cast(self.strides)); })
      .def_prop_ro("dtype", [](const LazyTensor& self) { return to_string(self.dtype); })
      .def_ro("storage_offset", &LazyTensor::storage_offset)
      .def_ro("requires_grad", &LazyTensor::requires_grad)
      .def_ro("is_fake", &LazyTensor::is_fake)
      .def("_device", [](const LazyTensor& self) { return to_string(self.device); })
      .def("_saved_device", [](const LazyTensor& self) { return to_string(self.saved_device); })
      .def("_npu_format", [](const LazyTensor& self) { return nb::bytes(self.npu_format.c_str()); })
      .def("_storage",
           [](const LazyTensor& self) {
             return nb::make_tuple(reinterpret_cast<uintptr_t>(self.storage.get()),
                                   self.storage->record().bytes);
           })
      .def("_bytes", bytes_of)
      .def("_capsule", capsule_of);
  module.def("load_checkpoint", load, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace roost::python
