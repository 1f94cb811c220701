#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>

#include "bindings.h"
#include "core/fail.h"
#include "core/precision_name.h"
#include "core/text.h"
#include "data.h"
#include "engine/state.h"
#include "engine/weights.h"
#include "errors.h"
#include "onnx.h"
#include "runner.h"
#include "signature.h"
#include "structure.h"
#include "weights.h"

namespace roost::python {
namespace {

struct CallableEngine {
  Runner runner;
  Signature signature;
  Structure structure;

  const Engine& engine() const { return runner.engine(); }
};

/// `describe_call` is `roost._onnx.describe_call`.
CallableEngine compile_onnx(const OnnxModel& model, const TensorMap& weights, const CompileOptions& options,
                            const OnnxInputs& inputs, nb::handle describe_call) {
  const Engine engine = [&] {
    const nb::gil_scoped_release unlock;
    return compile(model, weights, options, inputs);
  }();
  nb::list parameters;
  for (const TensorInfo& input : engine.inputs())
    parameters.append(nb::make_tuple(input.name, is_optional(input)));
  const nb::object call = describe_call(parameters, engine.outputs().size());
  return {Runner(engine, Graph(), false), Signature(call[0]), Structure(call[1])};
}

/// The type's own call slot, which spares each call nanobind's argument handling.
PyObject* call(PyObject* self, PyObject* positional, PyObject* keywords) noexcept {
  try {
    if (!nb::inst_ready(self)) fail("this engine was never compiled");
    CallableEngine& callable = *nb::inst_ptr<CallableEngine>(self);
    std::vector<nb::object> inputs = callable.signature.bind(positional, keywords);
    std::vector<nb::object> outputs(callable.engine().outputs().size());
    callable.runner.run(inputs, outputs);
    return callable.structure.build(outputs).release().ptr();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

/// The tensors in the order of `expected`, with null for those that are not there.
std::vector<nb::object> in_order(const nb::dict& given, const std::vector<TensorInfo>& expected,
                                 const char* role) {
  std::vector<nb::object> ordered(expected.size());
  for (const auto [key, tensor] : given) {
    const std::string name = text_of(key);
    const auto found = std::ranges::find(expected, name, &TensorInfo::name);
    if (found == expected.end()) {
      const std::string names =
          join(expected, ", ", [](const TensorInfo& info) { return "'" + info.name + "'"; });
      fail<InputError>("the engine has no {} '{}'; it has {}", role, name, names.empty() ? "none" : names);
    }
    ordered[found - expected.begin()] = nb::borrow(tensor);
  }
  return ordered;
}

nb::dict run_by_name(CallableEngine& callable, const nb::dict& given_inputs, const nb::dict& given_outputs) {
  const Engine& engine = callable.engine();
  std::vector<nb::object> inputs = in_order(given_inputs, engine.inputs(), "input");
  std::vector<nb::object> outputs = in_order(given_outputs, engine.outputs(), "output");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] && is_optional(engine.inputs()[i])) inputs[i] = nb::none();
    if (!inputs[i]) fail<InputError>("the input '{}' is missing", engine.inputs()[i].name);
  }
  callable.runner.run(inputs, outputs);
  nb::dict results;
  for (size_t i = 0; i < outputs.size(); ++i) results[nb::cast(engine.outputs()[i].name)] = outputs[i];
  return results;
}

template <const std::vector<TensorInfo>& (Engine::*tensors)() const>
nb::list describe(const CallableEngine& callable) {
  nb::list rows;
  for (const TensorInfo& info : (callable.engine().*tensors)()) {
    nb::list shape;
    for (const Size& size : info.shape)
      shape.append(size.is_constant() ? nb::cast(size.constant()) : nb::cast(to_string(size)));
    rows.append(nb::make_tuple(info.name, info.has_rank ? nb::object(shape) : nb::none(),
                               to_string(info.dtype), to_string(info.device), to_string(info.container)));
  }
  return rows;
}

nb::tuple describe_report(const Report& report) {
  nb::list segments;
  for (const Report::Segment& segment : report.segments) {
    nb::list ops;
    for (const std::string& op : segment.ops) ops.append(op);
    segments.append(nb::make_tuple(segment.backend, to_string(segment.device), ops, segment.reason));
  }
  nb::list copies;
  for (const Report::Copy& copy : report.copies)
    copies.append(nb::make_tuple(to_string(copy.from), to_string(copy.to), copy.bytes));
  nb::list fallbacks;
  for (const auto& [op, backend, device, reason, requested] : report.fallbacks)
    fallbacks.append(nb::make_tuple(op, backend, to_string(device), reason, requested));
  return nb::make_tuple(segments, copies, fallbacks, report.kernel_count, report.weight_bytes,
                        report.arena_bytes, report.variant_count, to_string(report));
}

}  // namespace

CompileOptions options_of(nb::handle options) {
  const auto text = [&](const char* name) {
    return nb::cast<std::optional<std::string>>(options.attr(name));
  };
  CompileOptions result{.arch = text("arch"),
                        .threads = nb::cast<int>(options.attr("threads")),
                        .cache = nb::cast<bool>(options.attr("cache")),
                        .cache_folder = text("cache_folder").value_or(""),
                        .require_full_compilation = nb::cast<bool>(options.attr("require_full_compilation")),
                        .workspace_size = nb::cast<std::optional<int64_t>>(options.attr("workspace_size"))};
  for (const nb::handle name : options.attr("fallback_ops")) result.fallback_ops.push_back(text_of(name));
  if (const auto device = text("fallback_device")) result.fallback_device = Device(*device);
  if (const auto device = text("device")) result.device = Device(*device);
  if (const auto precision = text("precision")) result.precision = parse_precision(*precision);
  return result;
}

void bind_engine(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call)}, {0, nullptr}}};
  nb::class_<CallableEngine>(module, "Engine", nb::type_slots(slots.data()))
      .def(
          "__init__",
          [](CallableEngine* self, const Graph& graph, const nb::dict& weights, nb::handle options,
             nb::handle signature, nb::handle structure, nb::handle supplied) {
            new (self)
                CallableEngine{Runner(compile_with(graph, weights, supplied, options_of(options)), graph),
                               Signature(signature), Structure(structure)};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("supplied") = nb::dict())
      .def("__init__",
           [](CallableEngine* self, const OnnxModel& model, nb::handle weights, nb::handle options,
              const nb::dict& inputs, nb::handle describe_call) {
             new (self) CallableEngine(compile_onnx(model, onnx_weights(model, weights), options_of(options),
                                                    onnx_inputs_of(inputs), describe_call));
           })
      .def("__init__",
           [](CallableEngine* self, const CallableEngine& like, const Graph& graph, nb::handle signature,
              nb::handle structure) {
             new (self) CallableEngine{Runner(compile_like(like.engine().state(), graph), graph),
                                       Signature(signature), Structure(structure)};
           })
      .def("_precision",
           [](const CallableEngine& self) { return to_string(self.engine().state().options.precision); })
      .def(
          "_refit",
          [](const CallableEngine& self, nb::handle weights, bool strict, std::optional<std::string> prefix,
             std::optional<std::string> key) {
            return refit(self.engine(), weights, {strict, std::move(prefix), std::move(key)});
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("_set_adapter", [](const CallableEngine& self, nb::handle adapter,
                              double scale) { set_adapter(self.engine(), adapter, scale); })
      .def("__init__",
           [](CallableEngine* self, const Engine& engine, nb::handle signature, nb::handle structure,
              bool prefers_torch) {
             new (self) CallableEngine{Runner(engine, engine.state().graph, prefers_torch),
                                       Signature(signature), Structure(structure)};
           })
      .def("_compiled", [](const CallableEngine& self) { return self.engine(); })
      .def("_interface",
           [](const CallableEngine& self) {
             return nb::make_tuple(self.signature.description(), self.structure.description(),
                                   self.runner.prefers_torch());
           })
      .def("_run", run_by_name)
      .def(
          "_synchronize", [](const CallableEngine& self) { self.engine().synchronize(); },
          nb::call_guard<nb::gil_scoped_release>())
      .def(
          "_random_state",
          [](const CallableEngine& self) {
            const RandomState state = self.engine().random_state();
            return std::pair(state.seed, state.draws);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def(
          "_set_random_state",
          [](const CallableEngine& self, uint64_t seed, uint64_t draws) {
            self.engine().set_random_state({seed, draws});
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("_is_random", [](const CallableEngine& self) { return self.engine().is_random(); })
      .def("_device", [](const CallableEngine& self) { return to_string(self.engine().device()); })
      .def("_inputs", describe<&Engine::inputs>)
      .def("_outputs", describe<&Engine::outputs>)
      .def("_weights", describe<&Engine::weights>)
      .def("_report", [](const CallableEngine& self) { return describe_report(self.engine().report()); });
  module.def("dry_run_onnx",
             [](const OnnxModel& model, nb::handle weights, nb::handle options, const nb::dict& inputs) {
               return describe_report(
                   dry_run(model, onnx_weights(model, weights), options_of(options), onnx_inputs_of(inputs)));
             });
  module.def("dry_run", [](const Graph& graph, nb::handle options) {
    return describe_report(dry_run(graph, options_of(options)));
  });
}

}  // namespace roost::python
