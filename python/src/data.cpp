#include "data.h"

#include <nanobind/stl/vector.h>

#include "core/fail.h"
#include "core/overloaded.h"

namespace roost::python {
namespace {

/// Bytes that are not UTF-8 survive the trip through str.
constexpr const char* lossless = "surrogateescape";

}  // namespace

bool holds_strings(nb::handle object) {
  const std::string kind = text_of(nb::getattr(nb::getattr(object, "dtype", nb::none()), "kind", nb::none()));
  return kind == "O" || kind == "U" || kind == "S" || kind == "T";
}

Tensor strings_of(nb::handle object, std::string_view name) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(object, "object");
  std::vector<std::string> values;
  for (const nb::handle element : array.attr("flat")) {
    const bool is_text = nb::isinstance<nb::str>(element);
    if (!is_text && !nb::isinstance<nb::bytes>(element))
      fail<InputError>("'{}' must hold strings, but it holds a {}", name, nb::inst_name(element).c_str());
    const auto bytes = nb::borrow<nb::bytes>(
        is_text ? checked(PyUnicode_AsEncodedString(element.ptr(), "utf-8", lossless)) : nb::borrow(element));
    values.emplace_back(bytes.c_str(), bytes.size());
  }
  return Tensor::strings(nb::cast<Extents>(array.attr("shape")), std::move(values));
}

nb::object to_array_of_strings(const Tensor& tensor) {
  nb::list values;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const std::string_view text = tensor.text_at(i);
    values.append(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), lossless)));
  }
  return nb::module_::import_("numpy").attr("array")(values, "object").attr("reshape")(tensor.shape());
}

Datum datum_of(nb::object& object, const TensorInfo& expected,
               const std::function<Tensor(nb::object&)>& numbers) {
  const auto tensor_of = [&](nb::object& one) {
    return expected.dtype == DType::String ? strings_of(one, expected.name) : numbers(one);
  };
  if (object.is_none()) return {};
  if (expected.container == Container::Tensor || expected.container == Container::OptionalTensor)
    return tensor_of(object);
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object))
    fail<InputError>("'{}' must be a list of tensors, but it is of type {}", expected.name,
                     nb::inst_name(object).c_str());
  // This list keeps the elements alive, whatever becomes of the caller's.
  nb::list held;
  std::vector<Tensor> sequence;
  for (const nb::handle given : object) {
    nb::object element = nb::borrow(given);
    sequence.push_back(tensor_of(element));
    held.append(element);
  }
  object = held;
  return sequence;
}

nb::object object_of(const Datum& datum, const std::function<nb::object(const Tensor&)>& numbers) {
  const auto one = [&](const Tensor& tensor) {
    return tensor.dtype() == DType::String ? to_array_of_strings(tensor) : numbers(tensor);
  };
  const auto many = [&](const std::vector<Tensor>& sequence) -> nb::object {
    nb::list elements;
    for (const Tensor& tensor : sequence) elements.append(one(tensor));
    return elements;
  };
  return std::visit(Overloaded{one, many, [](std::monostate) -> nb::object { return nb::none(); }}, datum);
}

}  // namespace roost::python
