// Compiling ONNX models.
#include "roost/onnx.h"

#include <algorithm>
#include <sstream>

#include "core/fail.h"
#include "engine/state.h"
#include "engine/variants.h"
#include "engine/weight_files.h"
#include "engine/weights.h"
#include "formats/utf8.h"
#include "frontend/onnx/import.h"
#include "roost/graph_builder.h"

namespace roost {
namespace {

/// A graph that only holds every initializer, on the host, for variants to be compiled from.
onnx::Imported hold_weights(const onnx::Model& model, onnx::TensorReader& reader, const TensorMap& supplied) {
  onnx::Imported held{{}, supplied, {}};
  GraphBuilder builder;
  builder.set_device(Device());
  TensorMap strings;
  std::map<std::string, std::pair<DType, Extents>> types;
  for (const auto& [name, tensor] : supplied) types[name] = {tensor.dtype(), tensor.shape()};
  for (const auto& [key, stored] : model.initializers) {
    if (stored->dtype == DType::String) continue;
    types[key] = {stored->dtype, stored->shape};
    if (!supplied.contains(key)) held.weights[key] = reader.read(*stored);
  }
  for (const auto& [name, type] : types) {
    if (type.first == DType::String) {
      strings[name] = copy_to(held.weights.extract(name).mapped(), Device());
    } else {
      const Value weight = builder.weight(name, type.first, {type.second.begin(), type.second.end()});
      builder.output(name, weight);
    }
  }
  held.graph = std::move(builder).finish();
  held.graph.other_names.fixed = std::move(strings);
  return held;
}

Report report_of_later_compile(const Device& device) {
  Report report;
  report.segments.push_back(
      {device.kind(), device, {}, "the inputs decide the graph, so it is compiled at the first call"});
  return report;
}

CompileOptions for_holding_weights(CompileOptions options) {
  options.precision = Precision::Model;
  options.fallback_ops.clear();
  return options;
}

/// For an engine that only holds the weights.
void present_as_model(Engine::State& state, const onnx::Importer& importer, const CompileOptions& options) {
  const Device& device = state.target.device.device;
  state.options.precision = options.precision;
  state.options.fallback_ops = options.fallback_ops;
  state.inputs = importer.inputs(device);
  state.outputs = importer.outputs(device);
  state.report = report_of_later_compile(device);
}

}  // namespace

OnnxModel OnnxModel::open(const std::filesystem::path& path) { return OnnxModel(onnx::open_model(path)); }

OnnxModel OnnxModel::parse(std::string_view bytes, std::shared_ptr<void> owner,
                           const std::optional<std::filesystem::path>& folder) {
  std::vector<std::filesystem::path> folders;
  if (folder) folders.push_back(std::filesystem::weakly_canonical(*folder));
  return OnnxModel(onnx::parse_model(bytes, std::move(owner), std::move(folders), "the model"));
}

TensorMap OnnxModel::initializers() const {
  onnx::TensorReader reader(contents_);
  TensorMap tensors;
  for (const auto& [key, stored] : contents_->initializers) tensors[key] = reader.read(*stored);
  return tensors;
}

Engine compile(const OnnxModel& model, const TensorMap& weights, const CompileOptions& options,
               const OnnxInputs& inputs) {
  const onnx::Model& contents = *model.contents();
  onnx::TensorReader reader(model.contents());
  const onnx::Importer importer(contents, reader, weights, inputs);
  std::optional<onnx::Imported> imported = importer.for_any_call();
  const bool is_general = imported.has_value();
  if (!imported) imported = hold_weights(contents, reader, weights);

  const CompileOptions used = is_general ? options : for_holding_weights(options);
  note_structure(imported->graph, contents);
  Engine engine = compile_with_sources(imported->graph, reader.as_sources(imported->weights), used);
  reader.check_unchanged();

  Engine::State& state = engine.state();
  if (!is_general) present_as_model(state, importer, options);
  const bool is_held_to_shapes =
      std::ranges::any_of(inputs, [](const auto& entry) { return entry.second.sizes.has_value(); });
  const bool may_refuse =
      state.script || !std::ranges::all_of(importer.inputs({}), is_static, &TensorInfo::shape);
  if (!is_general || (may_refuse && !is_held_to_shapes))
    state.variants = std::make_shared<Variants>(onnx::without_weights(contents), state.inputs, is_general);
  return engine;
}

std::map<std::string, std::string> save_variants(const Engine::State& state) {
  if (!state.variants) return {};
  std::map<std::string, std::string> attachments{{"onnx", std::string(state.variants->model())}};
  if (state.variants->is_general()) return attachments;
  std::string& names = attachments["onnx.inputs"];
  for (const TensorInfo& input : state.inputs) names += formats::to_hex(input.name) + "\n";
  return attachments;
}

Engine restore_variants(const std::map<std::string, std::string>& attachments, const CompileOptions& options,
                        const std::function<Engine(const CompileOptions&)>& build) {
  const auto model = attachments.find("onnx");
  if (model == attachments.end()) return build(options);
  const auto names = attachments.find("onnx.inputs");
  const bool is_general = names == attachments.end();
  Engine engine = build(is_general ? options : for_holding_weights(options));
  Engine::State& state = engine.state();
  if (!is_general) {
    OnnxInputs inputs;
    std::istringstream lines(names->second);
    for (std::string line; std::getline(lines, line);) inputs[formats::from_hex(line)];
    // Only their names matter here.
    TensorMap weights = state.graph.other_names.fixed;
    for (const TensorInfo& weight : state.weights)
      weights[weight.name] = Tensor::view(nullptr, weight.dtype, evaluate(weight.shape, {}));
    const OnnxModel parsed = OnnxModel::parse(model->second);
    onnx::TensorReader reader(parsed.contents());
    present_as_model(state, onnx::Importer(*parsed.contents(), reader, weights, inputs), options);
  }
  state.variants = std::make_shared<Variants>(model->second, state.inputs, is_general);
  return engine;
}

Report dry_run(const OnnxModel& model, const TensorMap& weights, const CompileOptions& options,
               const OnnxInputs& inputs) {
  onnx::TensorReader reader(model.contents());
  const std::optional<onnx::Imported> imported =
      onnx::Importer(*model.contents(), reader, weights, inputs).for_any_call();
  return imported ? dry_run(imported->graph, options)
                  : report_of_later_compile(options.device.value_or(Device()));
}

}  // namespace roost
