#include "structure.h"

namespace roost::python {

Structure::Structure(nb::handle description)
    : description_(nb::borrow(description)),
      kind_(static_cast<Kind>(nb::cast<int>(description.attr("kind").attr("value")))),
      detail_(description.attr("detail")) {
  if (kind_ == Kind::Output) output_index_ = nb::cast<size_t>(detail_);
  for (const nb::handle key : description.attr("keys")) keys_.push_back(nb::borrow(key));
  for (const nb::handle part : description.attr("parts")) parts_.emplace_back(part);
}

nb::object Structure::build(std::span<const nb::object> outputs) const {
  switch (kind_) {
    case Kind::Output: return outputs[output_index_];
    case Kind::Constant: return detail_;
    case Kind::Record: return build_record(outputs);
    case Kind::Dict: {
      nb::dict dictionary;
      for (size_t i = 0; i < parts_.size(); ++i) dictionary[keys_[i]] = parts_[i].build(outputs);
      return dictionary;
    }
    default: break;
  }
  nb::list parts;
  for (const Structure& part : parts_) parts.append(part.build(outputs));
  if (kind_ == Kind::List) return parts;
  return kind_ == Kind::Tuple ? checked(PyList_AsTuple(parts.ptr())) : detail_(parts);
}

/// An OrderedDict whose items are its attributes too, filled without running its constructor.
nb::object Structure::build_record(std::span<const nb::object> outputs) const {
  auto* type = reinterpret_cast<PyTypeObject*>(detail_.ptr());
  nb::object record = checked(PyODict_Type.tp_new(type, nb::make_tuple().ptr(), nullptr));
  for (size_t i = 0; i < parts_.size(); ++i) {
    const nb::object field = parts_[i].build(outputs);
    if (PyObject_GenericSetAttr(record.ptr(), keys_[i].ptr(), field.ptr()) != 0 ||
        (!field.is_none() && PyODict_SetItem(record.ptr(), keys_[i].ptr(), field.ptr()) != 0)) {
      throw nb::python_error();
    }
  }
  return record;
}

}  // namespace roost::python
