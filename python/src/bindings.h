#pragma once

#include <nanobind/nanobind.h>

#include "roost/graph.h"
#include "roost/options.h"

/// A graph's vector of nodes claims to be copyable.
template <>
struct nanobind::detail::is_copy_constructible<roost::Graph> : std::false_type {};

namespace roost::python {

/// From a `roost._compile.Options`.
CompileOptions options_of(nanobind::handle options);

void bind_engine(nanobind::module_& module);
void bind_engine_file(nanobind::module_& module);
void bind_exported(nanobind::module_& module);
void bind_frontend(nanobind::module_& module);
/// Lets engines run operators in PyTorch, which is imported only when one does.
void register_pytorch_fallback();

}  // namespace roost::python
