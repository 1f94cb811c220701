#pragma once

namespace roost::python {

/// Has nanobind raise Roost's errors as the classes in `roost.errors`.
void translate_errors();

/// Inside a catch block of a function that Python calls directly: sets the matching Python exception.
void raise_current_exception() noexcept;

}  // namespace roost::python
