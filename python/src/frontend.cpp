#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "frontend/aten/lower.h"
#include "frontend/aten/table.h"
#include "frontend/onnx/table.h"
#include "target/calls.h"
#include "tensors.h"
#include "weights.h"

/// Reads the classes of `roost._program`, which mirror those of aten/program.h.
namespace roost::python {
namespace {

template <class T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

std::string text(nb::handle object, const char* name) { return field<std::string>(object, name); }

aten::Argument argument_of(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {nb::cast<bool>(object)};
  if (nb::isinstance<nb::int_>(object)) return {nb::cast<int64_t>(object)};
  if (nb::isinstance<nb::float_>(object)) return {nb::cast<double>(object)};
  if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
  if (!nb::isinstance<nb::list>(object)) return {aten::Reference{text(object, "name")}};
  std::vector<aten::Argument> list;
  for (const nb::handle element : object) list.push_back(argument_of(element));
  return {list};
}

aten::TracedTensor traced_tensor_of(nb::handle object) {
  return {text(object, "dtype"), field<std::vector<std::string>>(object, "shape"),
          field<bool>(object, "on_host")};
}

aten::Operation operation_of(nb::handle object) {
  aten::Operation operation{
      text(object, "target"),     {}, {}, text(object, "obstacle"), field<bool>(object, "requested"),
      field<bool>(object, "pure")};
  for (const auto [name, argument] : field<nb::dict>(object, "arguments")) {
    operation.arguments[nb::cast<std::string>(name)] = argument_of(argument);
  }
  for (const nb::handle result : object.attr("results")) {
    const nb::object tensor = result.attr("tensor");
    operation.results.push_back(
        {text(result, "name"), tensor.is_none() ? std::nullopt : std::optional(traced_tensor_of(tensor))});
  }
  for (const nb::handle given : object.attr("bodies")) {
    aten::Body& body = operation.bodies.emplace_back();
    body.parameters = field<std::vector<std::string>>(given, "parameters");
    for (const nb::handle inner : given.attr("operations")) body.operations.push_back(operation_of(inner));
    for (const nb::handle result : given.attr("results")) body.results.push_back(argument_of(result));
  }
  return operation;
}

aten::Source source_of(nb::handle object) {
  aten::Source source{static_cast<aten::Source::Kind>(field<int>(object.attr("kind"), "value")),
                      text(object, "name"),
                      text(object, "label"),
                      traced_tensor_of(object.attr("tensor")),
                      {}};
  if (source.kind == aten::Source::Kind::Literal) {
    source.data = borrow_when_ready(object.attr("data"), source.label);
  }
  return source;
}

SizeRange range_of(nb::handle object) {
  return {field<int64_t>(object, "min"), field<int64_t>(object, "opt"), field<int64_t>(object, "max")};
}

aten::Program program_of(nb::handle object) {
  aten::Program program;
  for (const auto [name, symbol] : field<nb::dict>(object, "symbols")) {
    program.symbols[nb::cast<std::string>(name)] = {text(symbol, "label"), range_of(symbol.attr("range")),
                                                    field<int64_t>(symbol, "traced")};
  }
  program.guards = field<std::vector<std::string>>(object, "guards");
  for (const nb::handle source : object.attr("sources")) program.sources.push_back(source_of(source));
  for (const nb::handle operation : object.attr("operations"))
    program.operations.push_back(operation_of(operation));
  for (const nb::handle sink : object.attr("sinks")) {
    program.sinks.push_back({text(sink, "label"),
                             {text(sink.attr("value"), "name")},
                             field<std::optional<std::string>>(sink, "updates")});
  }
  return program;
}

nb::dict traced_ranges(nb::handle program) {
  nb::dict ranges;
  for (const auto& [label, range] : aten::traced_ranges(program_of(program))) {
    ranges[nb::cast(label)] = nb::make_tuple(range.min, range.opt, range.max);
  }
  return ranges;
}

bool lower_alike(nb::handle first, nb::handle second, const nb::dict& ranges) {
  aten::Ranges converted;
  for (const auto [label, range] : ranges) converted[nb::cast<std::string>(label)] = range_of(range);
  return aten::lower_alike(program_of(first), program_of(second), converted);
}

}  // namespace

void bind_frontend(nb::module_& module) {
  nb::class_<Graph>(module, "Graph").def("__str__", [](const Graph& graph) { return to_string(graph); });
  module.def("has_lowering", aten::has_lowering);
  module.def("operator_tables", [] {
    std::vector<std::string_view> onnx_names;
    for (const auto& entry : onnx::all_lowerings()) onnx_names.push_back(entry.first);
    return nb::make_tuple(aten::lowered_operators(), onnx_names);
  });
  module.def("has_custom_kernel", has_custom_kernel);
  module.def("traced_ranges", traced_ranges);
  module.def("lower_alike", lower_alike);
  module.def("name_weights", name_weights);
  module.def("lower", [](nb::handle program) { return aten::lower(program_of(program)); });
}

}  // namespace roost::python
