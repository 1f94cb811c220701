#include "weights.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

#include "checkpoint.h"
#include "core/fail.h"
#include "data.h"
#include "engine/weights.h"
#include "ir/rewrite.h"
#include "pytorch.h"
#include "runtime/transfer.h"
#include "shutdown.h"

namespace roost::python {
namespace {

/// The devices whose queued work must end before their tensors are read.
struct Pending {
  std::set<Device> in_pytorch;
  std::set<Device> on_default_stream;
};

Tensor borrow(const PyTorch* torch, nb::handle object, std::string_view name, Pending& pending) {
  const bool is_pytorch = torch != nullptr && torch->is_tensor(object);
  Tensor tensor =
      is_pytorch ? torch->borrow(object, name, Access::Read) : borrow_array(object, name, Access::Read);
  if (!tensor.device().is_host())
    (is_pytorch ? pending.in_pytorch : pending.on_default_stream).insert(tensor.device());
  return tensor;
}

/// For what cannot be borrowed as it is.
WeightSource substitute(const PyTorch* torch, nb::handle object, std::string_view name, std::string reason) {
  if (holds_strings(object)) return strings_of(object, name);
  WeightSource source;
  try {
    const nb::object found = nb::module_::import_("roost._weights").attr("substitute")(object);
    if (nb::isinstance<nb::tuple>(found))
      return Tensor::view(nullptr, parse_dtype(nb::cast<std::string>(found[0])), nb::cast<Extents>(found[1]));
    if (!found.is_none()) return torch->view(found, name, keep_alive(found));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first reason is the one to give
  }
  source.defect = std::move(reason);
  return source;
}

std::filesystem::path path_of(nb::handle bytes) { return nb::cast<nb::bytes>(bytes).c_str(); }

/// A caller's own CUDA graph may hold calls that the engine cannot see.
void wait_for_current_stream(const Engine& engine) {
  const PyTorch* torch = PyTorch::if_imported();
  if (torch != nullptr && torch->has_started(engine.device())) torch->wait_for(engine.device());
}

}  // namespace

WeightSources sources_in(const nb::dict& tensors) {
  const PyTorch* torch = PyTorch::if_imported();
  WeightSources sources;
  Pending pending;
  for (const auto [key, object] : tensors) {
    std::string name;
    if (!nb::try_cast(key, name, false))
      fail<WeightError>("the names of weights must be strings, but one is {}", nb::repr(key).c_str());
    // What a module's get_extra_state gives is no weight.
    if (name.ends_with("_extra_state")) continue;
    if (nb::isinstance<LazyTensor>(object)) {
      sources.merge(sources_of({{name, nb::cast<const LazyTensor&>(object)}}));
      continue;
    }
    WeightSource& source = sources[name];
    try {
      source = borrow(torch, object, "it", pending);
    } catch (const InputError& error) {
      source = substitute(torch, object, name, std::string(error.what()).replace(0, 4, "it"));
    }
  }
  for (const Device& device : pending.in_pytorch) torch->wait_for(device);
  for (const Device& device : pending.on_default_stream) drain(device, {});
  return sources;
}

Engine compile_with(const Graph& graph, const nb::dict& own, nb::handle supplied,
                    const CompileOptions& options) {
  WeightSources sources = sources_in(own);
  const RefitOptions any{.strict = false};
  const WeightSources replacements =
      nb::isinstance<nb::dict>(supplied)
          ? match_weights(graph, sources_in(nb::borrow<nb::dict>(supplied)), any)
          : match_weights(graph, path_of(supplied), any);
  for (const auto& [name, source] : replacements) sources[name] = source;
  // Real weights that leave gaps are a mistake. None at all, or fake ones, mean that they will come later.
  const bool is_deferred =
      std::ranges::none_of(replacements, [](const auto& entry) { return entry.second.has_data(); });
  const nb::gil_scoped_release unlock;
  return compile_with_sources(graph, sources, options,
                              is_deferred ? MissingWeights::Allow : MissingWeights::Refuse);
}

TensorMap onnx_weights(const OnnxModel& model, nb::handle supplied) {
  return nb::isinstance<nb::dict>(supplied) ? match_weights(model, sources_in(nb::borrow<nb::dict>(supplied)))
                                            : match_weights(model, path_of(supplied));
}

nb::tuple refit(const Engine& engine, nb::handle weights, const RefitOptions& options) {
  const CallInFlight in_flight;
  wait_for_current_stream(engine);
  const auto apply = [&](const auto& source) {
    const nb::gil_scoped_release unlock;
    return engine.refit(source, options);
  };
  const RefitResult result = nb::isinstance<nb::dict>(weights)
                                 ? apply(sources_in(nb::borrow<nb::dict>(weights)))
                                 : apply(path_of(weights));
  return nb::make_tuple(result.updated, result.unchanged);
}

void set_adapter(const Engine& engine, nb::handle adapter, double scale) {
  const CallInFlight in_flight;
  wait_for_current_stream(engine);
  const Adapter read = nb::isinstance<nb::dict>(adapter) ? Adapter{sources_in(nb::borrow<nb::dict>(adapter))}
                                                         : load_adapter(path_of(adapter));
  const nb::gil_scoped_release unlock;
  engine.set_adapter(read, scale);
}

void name_weights(Graph& graph, const nb::dict& labels, const nb::dict& fixed) {
  OtherNames& names = graph.other_names;
  for (const auto [name, tensor] : fixed)
    names.fixed[text_of(name)] = copy_to(borrow_when_ready(tensor, text_of(name)), Device());
  std::set<std::string_view> used;
  for (const Value node : all_nodes(graph)) {
    if (const auto* weight = node->as<op::Weight>()) used.insert(weight->name);
  }
  for (const auto [key, label] : labels) {
    const std::string name = text_of(key);
    if (!used.contains(text_of(label))) {
      if (!names.fixed.contains(name)) names.unused.push_back(name);
    } else if (!key.equal(label)) {
      names.tied[name] = text_of(label);
    }
  }
}

}  // namespace roost::python
