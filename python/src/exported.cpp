#include "roost/exported.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "core/overloaded.h"
#include "formats/pt2.h"
#include "frontend/aten/sympy.h"
#include "frontend/pt2/model.h"
#include "onnx.h"

namespace roost::python {
namespace {

/// A reference is a tuple of its name.
nb::object plain(const aten::Argument& argument) {
  const auto each = [](const std::vector<aten::Argument>& elements) -> nb::object {
    nb::list list;
    for (const aten::Argument& element : elements) list.append(plain(element));
    return list;
  };
  return std::visit(Overloaded{each, [](std::monostate) -> nb::object { return nb::none(); },
                               [](const aten::Reference& reference) -> nb::object {
                                 return nb::make_tuple(reference.name);
                               },
                               [](const auto& value) -> nb::object { return nb::cast(value); }},
                    argument.held);
}

nb::list leaves(const std::vector<pt2::Leaf>& all) {
  nb::list rows;
  for (const pt2::Leaf& leaf : all) rows.append(nb::make_tuple(plain(leaf.value), leaf.is_number));
  return rows;
}

nb::tuple describe_call(const ExportedModel& self) {
  const pt2::Model& model = self.contents();
  return nb::make_tuple(model.argument_tree, model.positional_names, leaves(model.arguments),
                        model.result_tree, leaves(model.results), model.tuple_fields);
}

nb::dict weights(const ExportedModel& self) {
  nb::dict tensors;
  for (const aten::Source& source : self.contents().program.sources) {
    if (source.kind == aten::Source::Kind::Weight)
      tensors[nb::cast(source.label)] =
          nb::cast(self.contents().weights.at(source.label), nb::rv_policy::copy);
  }
  return tensors;
}

ExportedInputs inputs_of(const nb::dict& described) {
  ExportedInputs inputs;
  for (auto& [name, input] : onnx_inputs_of(described))
    inputs[name] = {input.sizes.value(), input.names, input.dtype};
  return inputs;
}

nb::list describe_operations(const std::vector<aten::Operation>& operations) {
  nb::list rows;
  for (const aten::Operation& operation : operations) {
    nb::dict arguments;
    for (const auto& [key, argument] : operation.arguments) arguments[nb::cast(key)] = plain(argument);
    nb::list results;
    for (const aten::Result& result : operation.results) results.append(result.name);
    nb::list bodies;
    for (const aten::Body& body : operation.bodies)
      bodies.append(
          nb::make_tuple(body.parameters, describe_operations(body.operations), plain({body.results})));
    rows.append(nb::make_tuple(operation.target, arguments, results, bodies));
  }
  return rows;
}

/// The least, the best and the greatest value of a size, which grows with its symbols, and its label.
nb::tuple describe_size(const std::string& size, const aten::Program& program) {
  nb::list row;
  for (const auto bound : {&SizeRange::min, &SizeRange::opt, &SizeRange::max}) {
    aten::SymbolSizes sizes;
    for (const auto& [name, symbol] : program.symbols) sizes[name] = symbol.range.*bound;
    row.append(aten::parse_size(size, sizes).constant());
  }
  const auto symbol = program.symbols.find(pt2::symbol_in(size));
  row.append(symbol == program.symbols.end() ? nb::none() : nb::cast(symbol->second.label));
  return nb::tuple(row);
}

/// The sources, the operations and the sinks.
nb::tuple describe_program(const ExportedModel& self, const nb::dict& described) {
  const aten::Program program = pt2::with_inputs(self.contents(), inputs_of(described));
  nb::list sources;
  for (const aten::Source& source : program.sources) {
    nb::list shape;
    for (const std::string& size : source.tensor.shape) shape.append(describe_size(size, program));
    const bool is_literal = source.kind == aten::Source::Kind::Literal;
    sources.append(nb::make_tuple(
        static_cast<int>(source.kind), source.name, source.label, source.tensor.dtype, shape,
        is_literal ? nb::cast(self.contents().constants.at(source.label), nb::rv_policy::copy) : nb::none()));
  }
  nb::list sinks;
  for (const aten::Sink& sink : program.sinks)
    sinks.append(nb::make_tuple(sink.label, sink.value.name, sink.updates));
  return nb::make_tuple(sources, describe_operations(program.operations), sinks);
}

}  // namespace

void bind_exported(nb::module_& module) {
  module.def("is_pt2", formats::is_pt2);
  nb::class_<ExportedModel>(module, "ExportedModel")
      .def_static("open", &ExportedModel::open, nb::call_guard<nb::gil_scoped_release>())
      .def("call", describe_call)
      .def("weights", weights)
      .def("graph",
           [](const ExportedModel& self, const nb::dict& inputs) { return self.graph(inputs_of(inputs)); })
      .def("program", describe_program)
      .def("name_weights",
           [](const ExportedModel& self, Graph& graph) { pt2::add_other_names(graph, self.contents()); });
}

}  // namespace roost::python
