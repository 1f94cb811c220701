#include "engine/weight_files.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "engine/weights.h"
#include "formats/onnx/structure.h"
#include "formats/safetensors.h"
#include "roost/checkpoint.h"
#include "roost/graph_builder.h"

namespace roost {
namespace {

using Kind = WeightNames::Meaning::Kind;

/// Whether all the names are known, and how many of the graph's weights they stand for.
std::pair<bool, size_t> fit_of(const LazyTensorMap& tensors, const WeightNames& names,
                               const RefitOptions& options) {
  std::vector<std::string_view> given;
  for (const auto& entry : tensors) given.emplace_back(entry.first);
  std::set<size_t> weights;
  bool is_all_known = true;
  for (const WeightNames::Meaning& meaning : names.look_up(given, options.prefix)) {
    if (meaning.kind == Kind::Weight) weights.insert(meaning.weight);
    is_all_known &= meaning.kind != Kind::Unknown;
  }
  return {is_all_known && !weights.empty(), weights.size()};
}

LazyTensorMap choose_state_dict(const Checkpoint& checkpoint, const WeightNames& names,
                                const RefitOptions& options) {
  if (options.key) return checkpoint.tensors(*options.key);
  const std::vector<std::string> keys = checkpoint.state_dicts();
  if (keys.size() <= 1) return checkpoint.tensors(keys.empty() ? "" : keys[0]);
  std::pair<bool, size_t> best_fit;
  std::vector<std::string> best;
  for (const std::string& key : keys) {
    const std::pair<bool, size_t> fit = fit_of(checkpoint.tensors(key), names, options);
    if (fit > best_fit) best.clear();
    if (fit >= best_fit) best.push_back(key);
    best_fit = std::max(best_fit, fit);
  }
  // An outer dictionary fits only through the inner one, whose key then reads as a prefix.
  if (best.size() > 1) std::erase(best, "");
  if (best_fit.second == 0)
    fail<WeightError>("no part of the checkpoint has this model's names; its parts are {}", list_names(keys));
  if (best.size() > 1)
    fail<WeightError>("several parts of the checkpoint fit; choose one with key: {}", list_names(best));
  return checkpoint.tensors(best[0]);
}

/// It stands among the unused names, and so goes wherever the graph goes.
std::string mark_of(const onnx::Model& model) { return '\0' + onnx::structure_of(model); }

/// Good for its names alone: a Weight node for all that a caller may supply.
Graph names_of(const onnx::Model& model) {
  GraphBuilder builder;
  std::set<std::string> names;
  for (const auto& entry : model.initializers) names.insert(entry.first);
  for (const onnx::ValueRecord& input : model.graph.inputs) names.insert(input.name);
  for (const std::string& name : names) builder.output(name, builder.weight(name, DType::Float32, {}));
  return std::move(builder).finish();
}

/// A model starts with its field 1, the version. So may a safetensors header's length, by chance.
bool is_onnx(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const auto file = formats::File::open(path);
  return file->head(1) == "\x08" && !formats::is_safetensors(*file);
}

}  // namespace

WeightSources sources_of(const LazyTensorMap& tensors) {
  WeightSources sources;
  for (const auto& [name, tensor] : tensors) {
    WeightSource& source = sources[name];
    source = Tensor::view(nullptr, tensor.dtype, tensor.shape);
    if (tensor.is_fake) continue;
    // Not mapped: a trainer may truncate the file at any moment, which must not kill a server.
    source.read = [lazy = tensor] { return lazy.read(); };
  }
  return sources;
}

void note_structure(Graph& graph, const onnx::Model& model) {
  graph.other_names.unused.push_back(mark_of(model));
}

WeightSources weights_in_file(const Graph& graph, const WeightNames& names, const std::filesystem::path& file,
                              const RefitOptions& options) {
  if (!is_onnx(file)) return sources_of(choose_state_dict(load_checkpoint(file), names, options));
  if (options.key)
    fail<InputError>("key picks a part of a checkpoint, but '{}' is an ONNX model", file.string());
  const std::shared_ptr<const onnx::Model> model = onnx::open_model(file, onnx::Access::Copy);
  const auto mark = std::ranges::find_if(graph.other_names.unused, is_mark);
  if (mark != graph.other_names.unused.end() && *mark != mark_of(*model)) {
    fail<WeightError>("'{}' has another graph than the engine: its operators, attributes or constants differ",
                      file.string());
  }
  onnx::TensorReader reader(model);
  TensorMap tensors;
  for (const auto& [key, stored] : model->initializers) tensors[key] = reader.read(*stored);
  return {tensors.begin(), tensors.end()};
}

TensorMap match_weights(const OnnxModel& model, const WeightSources& given) {
  if (given.empty()) return {};
  const Graph graph = names_of(*model.contents());
  const WeightNames names(graph);
  std::vector<std::string_view> keys;
  for (const auto& entry : given) keys.emplace_back(entry.first);
  const std::vector<WeightNames::Meaning> meanings = names.look_up(keys, std::nullopt);
  TensorMap tensors;
  auto meaning = meanings.begin();
  for (const auto& [name, source] : given) {
    const auto [kind, weight, fixed] = *meaning++;
    if (kind != Kind::Weight) {
      const std::string_view unknown = name;
      fail<WeightError>("the model has no initializer or input {}", names.list_unknown({&unknown, 1}));
    }
    if (!source.defect.empty()) fail<WeightError>("the weight '{}': {}", name, source.defect);
    // Nothing would confirm a mapping later.
    tensors[std::string(names.weights()[weight].name)] =
        source.confirm ? copy_to(source.get(), Device()) : source.get();
    if (source.confirm) source.confirm();
  }
  return tensors;
}

TensorMap match_weights(const OnnxModel& model, const std::filesystem::path& file) {
  const Graph graph = names_of(*model.contents());
  return match_weights(model, weights_in_file(graph, WeightNames(graph), file, {}));
}

}  // namespace roost
