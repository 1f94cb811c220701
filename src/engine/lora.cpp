// The names and shapes of PEFT's LoRA adapters.
#include "engine/lora.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "ir/rewrite.h"
#include "runtime/conversion.h"

namespace roost {
namespace {

using Kind = WeightNames::Meaning::Kind;

/// The tensors for one of the model's names.
struct Layer {
  std::string module;
  const WeightSource* down = nullptr;
  const WeightSource* up = nullptr;
  const WeightSource* replacement = nullptr;
  bool is_embedding = false;
};

struct Marker {
  std::string_view text;
  const WeightSource* Layer::*role;
  bool is_embedding;
};
constexpr std::array<Marker, 4> markers{{{".lora_A.", &Layer::down, false},
                                         {".lora_B.", &Layer::up, false},
                                         {".lora_embedding_A.", &Layer::down, true},
                                         {".lora_embedding_B.", &Layer::up, true}}};

/// What PEFT's wrappers add to a name.
constexpr std::array<std::string_view, 4> wrapper_parts{".base_model.model.", ".base_layer.",
                                                        ".modules_to_save.default.", ".modules_to_save."};

bool are_alike(const WeightSource& first, const WeightSource& second) {
  return first.has_data() && second.has_data() && !misfit(second, first.dtype, first.shape) &&
         are_equal_as(first.dtype, first.get(), second.get());
}

/// By the name of the weight.
std::map<std::string, Layer> find_layers(const WeightSources& tensors) {
  std::map<std::string, Layer> layers;
  for (const auto& [given, source] : tensors) {
    // With a dot at each end, every part of the name has one on both sides.
    std::string name = "." + given + ".";
    for (const std::string_view part : wrapper_parts) {
      if (const size_t at = name.find(part); at != std::string::npos) name.erase(at, part.size() - 1);
    }
    if (name.find(".original_module.") != std::string::npos) continue;
    const auto marker = std::ranges::find_if(
        markers, [&](const Marker& one) { return name.find(one.text) != std::string::npos; });
    const bool is_factor = marker != markers.end() && !name.ends_with(".bias.");
    if (!is_factor && name.find(".lora_") != std::string::npos)
      fail<UnsupportedError>(
          "the adapter has '{}', but Roost merges only plain LoRA, without DoRA or lora_bias", given);
    const std::string stem = is_factor ? name.substr(0, name.find(marker->text)) + ".weight." : name;
    Layer& layer = layers[stem.substr(1, stem.size() - 2)];
    // With bias="all", PEFT writes the bias of a module that it saves whole under two names.
    const WeightSource* twin =
        std::exchange(layer.*(is_factor ? marker->role : &Layer::replacement), &source);
    if (twin != nullptr && (is_factor || !are_alike(*twin, source)))
      fail<WeightError>("expected the tensors of one adapter, but '{}' is the second of its kind", given);
    if (!is_factor) continue;
    const size_t end = name.find(marker->text);
    layer.module = name.substr(1, end == 0 ? 0 : end - 1);
    layer.is_embedding = marker->is_embedding;
  }
  return layers;
}

/// The weights that a product reads as they are, as [inputs, outputs], and those that are transposed first.
struct Orientations {
  std::set<std::string_view> direct;
  std::set<std::string_view> transposed;
};

Orientations find_orientations(const Graph& graph) {
  Orientations found;
  for (const Value node : all_nodes(graph)) {
    if (!node->is<op::MatMul>() && !node->is<op::Transpose>()) continue;
    Value operand = node->inputs[node->is<op::MatMul>() ? 1 : 0];
    while (operand->is(MapOp::Cast)) operand = operand->inputs[0];
    if (const auto* weight = operand->as<op::Weight>())
      (node->is<op::MatMul>() ? found.direct : found.transposed).insert(weight->name);
  }
  return found;
}

Tensor own_copy(const WeightSource& source, const std::string& name) {
  if (!source.defect.empty()) fail<WeightError>("the adapter's tensor for '{}': {}", name, source.defect);
  if (!source.has_data()) fail<WeightError>("the adapter's tensor for '{}' is meta or fake", name);
  Tensor copy = copy_to(source.get(), Device());
  if (source.confirm) source.confirm();
  return copy;
}

/// A convolution's factors have more axes, which belong with the second.
Tensor as_matrix(const WeightSource* factor, const std::string& name) {
  if (factor == nullptr) fail<WeightError>("the adapter has only one of the two factors for '{}'", name);
  const Tensor copy = own_copy(*factor, name);
  if (!is_float(copy.dtype()) || copy.shape().size() < 2 || copy.element_count() == 0) {
    fail<WeightError>("the adapter's factors for '{}' must be float matrices, but one is {}{}", name,
                      to_string(copy.dtype()), to_string(copy.shape()));
  }
  const int64_t rows = copy.shape()[0];
  return converted(copy, DType::Float32, 1)
      .tensor.viewed_as(DType::Float32, {rows, copy.element_count() / rows});
}

Tensor transposed(const Tensor& matrix) {
  return made_dense(
      matrix.viewed_as(matrix.dtype(), {matrix.shape()[1], matrix.shape()[0]}, {1, matrix.shape()[1]}), 1);
}

std::pair<Tensor, Tensor> factors_of(const Layer& layer, const std::string& name,
                                     const WeightNames::Weight& weight, bool is_square_turned) {
  const Tensor down = as_matrix(layer.down, name);
  const Tensor up = as_matrix(layer.up, name);
  const int64_t inputs = down.shape()[1];
  const int64_t outputs = up.shape()[0];
  const bool fits = !weight.shape.empty() && weight.shape[0] == outputs &&
                    Tensor::view(nullptr, weight.dtype, weight.shape).element_count() / outputs == inputs;
  const bool fits_turned = weight.shape == Extents{inputs, outputs};
  if (down.shape()[0] != up.shape()[1] || !is_float(weight.dtype) ||
      !(fits_turned || (fits && !layer.is_embedding))) {
    fail<WeightError>("the adapter's factors {} and {} do not fit '{}', which is {}{}",
                      to_string(layer.up->shape), to_string(layer.down->shape), name, to_string(weight.dtype),
                      to_string(weight.shape));
  }
  if (fits_turned && (!fits || layer.is_embedding || is_square_turned))
    return {transposed(down), transposed(up)};
  return {up, down};
}

Tensor replacement_of(const Layer& layer, const std::string& name, const WeightNames::Weight& weight) {
  Tensor copy = own_copy(*layer.replacement, name);
  if (const auto reason = misfit(copy, weight.dtype, weight.shape))
    fail<WeightError>("the adapter's '{}': {}", name, *reason);
  return copy;
}

}  // namespace

Adaptations read_adaptations(const Graph& graph, const WeightNames& names, const Adapter& adapter,
                             double scale) {
  if (!std::isfinite(scale)) fail<InputError>("an adapter's scale must be finite, but it is {}", scale);
  const std::map<std::string, Layer> layers = find_layers(adapter.tensors);
  std::vector<std::string_view> targets;
  targets.reserve(layers.size());
  for (const auto& entry : layers) targets.emplace_back(entry.first);
  const std::vector<WeightNames::Meaning> meanings = names.look_up(targets, std::nullopt);
  std::vector<std::string_view> unknown;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (meanings[i].kind != Kind::Weight && meanings[i].kind != Kind::Unused) unknown.push_back(targets[i]);
  }
  if (!unknown.empty())
    fail<WeightError>("the adapter is for weights that the engine lacks: {}", names.list_unknown(unknown));

  const Orientations orientations = find_orientations(graph);
  Adaptations adaptations;
  auto meaning = meanings.begin();
  for (const auto& [name, layer] : layers) {
    const auto [kind, index, fixed] = *meaning++;
    if (kind != Kind::Weight) continue;
    const WeightNames::Weight& weight = names.weights()[index];
    if (weight.name_count > 1)
      fail<UnsupportedError>(
          "the adapter changes '{}', which is tied: merging it would change the other uses too", name);
    Adaptation& adaptation = adaptations[index];
    if (layer.replacement != nullptr) adaptation.replacement = replacement_of(layer, name, weight);
    if (layer.down == nullptr && layer.up == nullptr) continue;
    const bool is_turned = orientations.direct.contains(weight.name) ||
                           (adapter.fan_in_fan_out && !orientations.transposed.contains(weight.name));
    adaptation.factors = factors_of(layer, name, weight, is_turned);
    adaptation.scale = scale * (adapter.scaling ? adapter.scaling(layer.module, layer.down->shape[0]) : 1.0);
  }
  return adaptations;
}

}  // namespace roost
