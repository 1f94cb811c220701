// Engine files. `roost._files` is the other half.
#include "engine/file/engine_file.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <fstream>
#include <set>

#include "bindings.h"
#include "core/fail.h"
#include "data.h"
#include "engine/state.h"
#include "ir/rewrite.h"
#include "target/calls.h"
#include "tensors.h"
#include "weights.h"

/// It holds a graph.
template <>
struct nanobind::detail::is_copy_constructible<roost::EngineFile> : std::false_type {};

namespace roost::python {
namespace {

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void save(const Engine& engine, const nb::bytes& path, bool with_values, const nb::dict& given,
          bool is_scratch) {
  Attachments attachments;
  for (const auto [name, bytes] : given) attachments[text_of(name)] = string_of(nb::cast<nb::bytes>(bytes));
  const std::string name = string_of(path);
  const nb::gil_scoped_release unlock;
  const auto write = [&](const formats::Sink& sink) { write_engine(engine, with_values, attachments, sink); };
  if (!is_scratch) return formats::write_atomically(name, write);
  std::ofstream file(name, std::ios::binary);
  write([&](std::string_view bytes) { file.write(bytes.data(), std::ssize(bytes)); });
  if (!file.flush()) fail("there is no memory for a copy of the engine");
}

std::vector<std::string> pytorch_operators(const EngineFile& file) {
  std::set<std::string> names;
  for (const Value node : all_nodes(file.graph())) {
    const auto* call = node->as<op::Call>();
    if (call != nullptr && call->framework == "pytorch" &&
        (call->requested || !has_custom_kernel(call->name)))
      names.insert(call->name);
  }
  return {names.begin(), names.end()};
}

nb::tuple interface_of(const Engine& engine) {
  nb::list inputs;
  for (const TensorInfo& input : engine.inputs())
    inputs.append(nb::make_tuple(input.name, is_optional(input)));
  return nb::make_tuple(inputs, engine.outputs().size());
}

/// The engine, and the warnings that are due.
nb::tuple load(const EngineFile& file, nb::handle weights, nb::handle options, bool kernels) {
  const CompileOptions shared = options_of(options);
  std::vector<std::string> warnings;
  const LoadOptions asked{
      .device = shared.device,
      .weights =
          nb::isinstance<nb::dict>(weights) ? sources_in(nb::borrow<nb::dict>(weights)) : WeightSources(),
      .weights_file = nb::isinstance<nb::dict>(weights) ? "" : string_of(nb::borrow<nb::bytes>(weights)),
      .kernels = kernels,
      .arch = shared.arch,
      .threads = shared.threads,
      .cache = shared.cache,
      .cache_folder = shared.cache_folder,
      .fallback_device = shared.fallback_device,
      .warn = [&](const std::string& message) { warnings.push_back(message); }};
  const Engine engine = [&] {
    const nb::gil_scoped_release unlock;
    return file.load(asked);
  }();
  return nb::make_tuple(engine, warnings);
}

}  // namespace

void bind_engine_file(nb::module_& module) {
  nb::class_<Engine>(module, "Compiled")
      .def("save", save)
      .def("interface", interface_of)
      .def("libraries", &Engine::libraries)
      .def("settings", [](const Engine& engine) {
        const CompileOptions& options = engine.state().options;
        return nb::make_tuple(options.arch, options.cache, options.cache_folder);
      });
  nb::class_<EngineFile>(module, "EngineFile")
      .def("__init__",
           [](EngineFile* self, const nb::bytes& path) {
             const std::string name = string_of(path);
             const nb::gil_scoped_release unlock;
             new (self) EngineFile(name);
           })
      .def("attachment",
           [](const EngineFile& file, const std::string& name) -> std::optional<nb::bytes> {
             const auto found = file.attachments().find(name);
             if (found == file.attachments().end()) return std::nullopt;
             return nb::bytes(found->second.data(), found->second.size());
           })

      .def("pytorch_operators", pytorch_operators)
      .def("load", load);
}

}  // namespace roost::python
