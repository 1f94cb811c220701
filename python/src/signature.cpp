#include "signature.h"

namespace roost::python {

Signature::Signature(nb::handle description)
    : description_(nb::borrow(description)),
      input_count_(nb::len(nb::object(description.attr("input_names")))) {
  for (const nb::handle parameter : description.attr("flat_parameters")()) {
    parameters_.push_back({parameter.attr("name"), nb::cast<Py_ssize_t>(parameter.attr("position")),
                           nb::cast<bool>(parameter.attr("takes_keyword")),
                           nb::cast<int>(parameter.attr("input")), parameter.attr("constant"),
                           nb::cast<bool>(parameter.attr("may_be_omitted"))});
  }
}

std::vector<nb::object> Signature::bind(nb::handle positional, nb::handle keywords) const {
  std::vector<nb::object> inputs(input_count_);
  if (bind_flat(positional, keywords, inputs)) return inputs;
  inputs.clear();
  const nb::object by_name = keywords ? nb::borrow(keywords) : nb::dict();
  for (const nb::handle input : description_.attr("bind")(positional, by_name)) {
    inputs.push_back(nb::borrow(input));
  }
  return inputs;
}

bool Signature::bind_flat(nb::handle positional, nb::handle keywords, std::vector<nb::object>& inputs) const {
  const Py_ssize_t positional_count = PyTuple_GET_SIZE(positional.ptr());
  Py_ssize_t unclaimed = positional_count + (keywords ? PyDict_GET_SIZE(keywords.ptr()) : 0);
  size_t found = 0;
  for (const Parameter& parameter : parameters_) {
    PyObject* argument = nullptr;
    if (parameter.position >= 0 && parameter.position < positional_count) {
      argument = PyTuple_GET_ITEM(positional.ptr(), parameter.position);
    } else if (keywords && parameter.takes_keyword) {
      argument = PyDict_GetItem(keywords.ptr(), parameter.name.ptr());
    }
    if (!argument && parameter.may_be_omitted) continue;
    if (!argument || (parameter.input < 0 && !parameter.constant.is(argument))) return false;
    --unclaimed;
    if (parameter.input >= 0) {
      inputs.at(parameter.input) = nb::borrow(argument);
      ++found;
    }
  }
  return unclaimed == 0 && found == inputs.size();
}

}  // namespace roost::python
