#pragma once

#include <functional>

#include "roost/graph.h"
#include "tensors.h"

/// Strings, sequences and optionals, between Python and an engine.
namespace roost::python {

/// Whether it is a tensor of numbers.
inline bool is_plain(const TensorInfo& info) {
  return info.container == Container::Tensor && info.dtype != DType::String;
}

inline bool is_optional(const TensorInfo& info) {
  return info.container == Container::OptionalTensor || info.container == Container::OptionalSequence;
}

/// Whether it is a NumPy array of text or of objects.
bool holds_strings(nb::handle object);
/// From an array, or nested lists, of str or bytes.
Tensor strings_of(nb::handle object, std::string_view name);
/// A NumPy array of str objects.
nb::object to_array_of_strings(const Tensor& tensor);

/// None is an empty optional, and a list or a tuple a sequence. `numbers` gives the tensors of numbers.
Datum datum_of(nb::object& object, const TensorInfo& expected,
               const std::function<Tensor(nb::object&)>& numbers);
nb::object object_of(const Datum& datum, const std::function<nb::object(const Tensor&)>& numbers);

}  // namespace roost::python
