#pragma once

#include <vector>

#include "tensors.h"

namespace roost::python {

/// Finds an engine's inputs among the arguments of a call.
class Signature {
 public:
  /// From a `roost._signature.Signature`, which is left to deal with nested arguments and with mistakes.
  explicit Signature(nb::handle description);

  nb::handle description() const { return description_; }

  /// `keywords` may be null.
  std::vector<nb::object> bind(nb::handle positional, nb::handle keywords) const;

 private:
  struct Parameter {
    nb::object name;
    /// Negative if it can be passed by keyword only.
    Py_ssize_t position;
    bool takes_keyword;
    /// The index of the input that it is, or else negative, with the value that it was compiled for.
    int input;
    nb::object constant;
    bool may_be_omitted;
  };

  bool bind_flat(nb::handle positional, nb::handle keywords, std::vector<nb::object>& inputs) const;

  nb::object description_;
  std::vector<Parameter> parameters_;
  size_t input_count_;
};

}  // namespace roost::python
