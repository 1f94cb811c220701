#include "onnx.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "formats/onnx/model.h"

namespace roost::python {
namespace {

/// A model's text need not be UTF-8.
nb::object text(const std::string& bytes) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

nb::dict dict_of(const std::map<std::string, std::string>& entries) {
  nb::dict dictionary;
  for (const auto& [key, value] : entries) dictionary[text(key)] = text(value);
  return dictionary;
}

nb::list describe(const onnx::Model& model, const std::vector<onnx::ValueRecord>& values) {
  nb::list rows;
  for (const auto& [name, type] : values) {
    nb::list shape;
    for (const onnx::Dimension& size : type.shape.value_or(std::vector<onnx::Dimension>())) {
      const auto* fixed = std::get_if<int64_t>(&size);
      shape.append(fixed != nullptr ? nb::cast(*fixed) : text(std::get<std::string>(size)));
    }
    rows.append(nb::make_tuple(text(name), type.dtype ? nb::cast(to_string(*type.dtype)) : nb::none(),
                               to_string(type.container), type.shape ? nb::object(shape) : nb::none(),
                               model.initializers.contains(name)));
  }
  return rows;
}

}  // namespace

OnnxInputs onnx_inputs_of(const nb::dict& described) {
  OnnxInputs inputs;
  for (const auto [name, description] : described) {
    OnnxInput& input = inputs[nb::cast<std::string>(name)];
    if (description.is_none()) continue;
    input.sizes.emplace();
    const auto sizes = [&](const char* which) { return nb::cast<Extents>(description.attr(which)); };
    const Extents least = sizes("min_shape");
    for (size_t axis = 0; axis < least.size(); ++axis)
      input.sizes->push_back({least[axis], sizes("opt_shape")[axis], sizes("max_shape")[axis]});
    for (const nb::handle label : description.attr("dims"))
      input.names.push_back(label.is_none() ? "" : text_of(label));
    if (const nb::object dtype = description.attr("dtype"); !dtype.is_none())
      input.dtype = parse_dtype(text_of(dtype));
  }
  return inputs;
}

void bind_onnx(nb::module_& module) {
  module.def("onnx_dtype", [](int64_t number) { return to_string(onnx::dtype_from_number(number)); });
  module.def("onnx_number", [](const std::string& dtype) { return onnx::number_of(parse_dtype(dtype)); });
  nb::class_<OnnxModel>(module, "OnnxModel")
      .def_static("open", &OnnxModel::open, nb::call_guard<nb::gil_scoped_release>())
      .def_static(
          "parse",
          [](const nb::bytes& bytes, const std::optional<std::filesystem::path>& folder) {
            return OnnxModel::parse({bytes.c_str(), bytes.size()}, nullptr, folder);
          },
          nb::arg(), nb::arg().none(), nb::keep_alive<0, 1>())
      .def("inputs",
           [](const OnnxModel& self) { return describe(*self.contents(), self.contents()->graph.inputs); })
      .def("outputs",
           [](const OnnxModel& self) { return describe(*self.contents(), self.contents()->graph.outputs); })
      .def("facts", [](const OnnxModel& self) { return dict_of(self.contents()->facts); })
      .def("metadata", [](const OnnxModel& self) { return dict_of(self.contents()->metadata); });
}

}  // namespace roost::python
