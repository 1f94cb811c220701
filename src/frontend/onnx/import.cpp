#include "frontend/onnx/import.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/text.h"
#include "frontend/onnx/input_sizes.h"
#include "frontend/onnx/scope.h"
#include "ir/rewrite.h"

namespace roost::onnx {
namespace {

constexpr int64_t newest_opset = 29;
constexpr int most_rounds = 4;
constexpr int64_t largest = GraphBuilder::largest_size;

/// An input as it will be declared, with sizes from InputSizes.
struct Declared {
  std::string name;
  DType dtype;
  Container container;
  /// For a sequence or an optional: that of its tensors, with -1 for a size that varies.
  std::optional<Shape> shape;
};

void refuse_unsupported(const Model& model, const std::vector<std::string>& lines) {
  if (!lines.empty())
    fail<UnsupportedError>("{} needs what Roost lacks:\n  {}", model.label, join(lines, "\n  "));
}

DType dtype_of(const ValueRecord& value) {
  if (!value.type.dtype) fail<FormatError>("the model does not say what dtype '{}' has", value.name);
  return *value.type.dtype;
}

std::string size_name(const ValueRecord& value, size_t axis) {
  const std::string* name = value.type.shape && axis < value.type.shape->size()
                                ? std::get_if<std::string>(&(*value.type.shape)[axis])
                                : nullptr;
  return name == nullptr || name->empty() || *name == "?" ? fmt::format("{}_{}", value.name, axis) : *name;
}

/// A cache of earlier steps starts empty.
std::set<std::string_view> find_caches(const GraphRecord& graph) {
  static const std::set<std::string_view> passing_on{"Cast",  "Concat",  "Gather",   "Identity",
                                                     "Split", "Squeeze", "Transpose"};
  std::set<std::string_view> caches;
  for (auto later = graph.nodes.rbegin(); later != graph.nodes.rend(); ++later) {
    const NodeRecord& node = *later;
    for (const GraphRecord* body : bodies_of(node)) caches.merge(find_caches(*body));
    if (passing_on.contains(node.op_type) &&
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return caches.contains(name); }))
      caches.insert(node.inputs.begin(), node.inputs.end());
    if (node.inputs.size() == 2 && node.op_type == "Concat") caches.insert(node.inputs[0]);
    if (node.inputs.size() > 3 && node.op_type.ends_with("Attention"))
      caches.insert(node.inputs.begin() + 3, node.inputs.end());
  }
  return caches;
}

/// The file gives no shape to tune for, so it is a batch of one and moderate other sizes.
Shape declared_shape(const ValueRecord& input, const std::vector<Dimension>& dimensions, bool may_be_cache,
                     InputSizes& sizes) {
  constexpr double usual_size = 128;
  double room = 1 << 22;
  int varying = 0;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const int64_t* fixed = std::get_if<int64_t>(&dimensions[axis]);
    if (fixed != nullptr) room /= std::max(1.0, static_cast<double>(*fixed));
    if (fixed == nullptr && axis > 0) ++varying;
  }
  const auto usual =
      static_cast<int64_t>(std::clamp(std::pow(room, 1.0 / std::max(varying, 1)), 1.0, usual_size));
  Shape shape;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const int64_t* fixed = std::get_if<int64_t>(&dimensions[axis]);
    const SizeRange range{may_be_cache && axis > 0 && dimensions.size() >= 4 ? 0 : 1,
                          axis == 0 && dimensions.size() > 1 ? 1 : usual, largest};
    shape.push_back(fixed != nullptr                            ? Size(*fixed)
                    : input.type.container == Container::Tensor ? sizes.add(size_name(input, axis), range)
                                                                : -1);
  }
  return shape;
}

void check_fits(const ValueRecord& input, DType dtype, const std::vector<SizeRange>& ranges) {
  if (dtype != dtype_of(input))
    fail<InputError>("input '{}': expected dtype {}, found {}", input.name, to_string(dtype_of(input)),
                     to_string(dtype));
  if (!input.type.shape) return;
  if (input.type.shape->size() != ranges.size())
    fail<InputError>("input '{}': expected rank {}, found rank {}", input.name, input.type.shape->size(),
                     ranges.size());
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const int64_t* fixed = std::get_if<int64_t>(&(*input.type.shape)[axis]);
    if (fixed != nullptr && (ranges[axis].min != *fixed || ranges[axis].max != *fixed)) {
      fail<InputError>("input '{}': expected the size {} on axis {}, found {}", input.name, *fixed, axis,
                       ranges[axis].min != *fixed ? ranges[axis].min : ranges[axis].max);
    }
  }
}

Shape described_shape(const ValueRecord& input, const OnnxInput& described,
                      const std::vector<SizeRange>& ranges, InputSizes& sizes) {
  check_fits(input, described.dtype.value_or(dtype_of(input)), ranges);
  Shape shape;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const bool is_named = axis < described.names.size() && !described.names[axis].empty();
    const bool is_fixed = ranges[axis].min == ranges[axis].max && !is_named;
    shape.push_back(is_fixed
                        ? ranges[axis].min
                        : sizes.add(is_named ? described.names[axis] : size_name(input, axis), ranges[axis]));
  }
  return shape;
}

std::optional<Shape> example_shape(const ValueRecord& input, const Datum& example, bool exact,
                                   InputSizes& sizes) {
  const auto* sequence = std::get_if<std::vector<Tensor>>(&example);
  const Tensor* tensor =
      sequence != nullptr && !sequence->empty() ? sequence->data() : std::get_if<Tensor>(&example);
  if (input.type.container != Container::Tensor) {
    if (tensor == nullptr && !input.type.shape) return std::nullopt;
    return Shape(tensor != nullptr ? tensor->shape().size() : input.type.shape->size(), -1);
  }
  if (sequence != nullptr || tensor == nullptr) fail<InputError>("input '{}': expected a tensor", input.name);
  std::vector<SizeRange> ranges;
  Shape shape;
  for (const int64_t extent : tensor->shape()) {
    const size_t axis = ranges.size();
    ranges.push_back({extent, extent, extent});
    const bool is_fixed = input.type.shape && axis < input.type.shape->size() &&
                          std::holds_alternative<int64_t>((*input.type.shape)[axis]);
    shape.push_back(exact || is_fixed || extent < 2 ? extent
                                                    : sizes.add(fmt::format("size like {}", extent),
                                                                {2, extent, std::max(extent, largest)}));
  }
  check_fits(input, tensor->dtype(), ranges);
  return shape;
}

void add_outputs(const Model& model, GraphBuilder& builder, const Items& items) {
  std::set<std::string_view> names;
  for (size_t i = 0; i < items.size(); ++i) {
    const auto& [name, type] = model.graph.outputs[i];
    if (!names.insert(name).second) continue;
    const Value value =
        type.dtype ? value_as(builder, items[i], type.container) : value_of(builder, items[i]);
    if (type.dtype && value->dtype() != *type.dtype) {
      fail<FormatError>("the output '{}' is declared as {}, but it is {}", name, to_string(*type.dtype),
                        to_string(value->dtype()));
    }
    builder.output(name, value);
  }
}

Imported lower_once(Session session, const std::vector<Declared>& inputs, InputSizes& sizes, bool may_limit) {
  Workspace workspace(session);
  Scope scope(workspace);
  sizes.declare(workspace.builder);
  session.limitable_symbols = may_limit ? sizes.symbol_count() : 0;
  for (const ValueRecord& input : session.model.graph.inputs) {
    const auto supplied = session.supplied.find(input.name);
    if (supplied != session.supplied.end() && !session.model.initializers.contains(input.name))
      scope.define(input.name, {workspace.supplied_input(input.name, supplied->second)});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Declared& input = inputs[i];
    Shape shape = input.container == Container::Tensor ? input.shape.value_or(Shape()) : Shape();
    for (Size& size : shape) size = sizes.make(size);
    const Value value = workspace.builder.input(input.name, input.dtype, shape, input.container);
    workspace.note_input(value, i);
    scope.define(input.name, {value, std::nullopt, input.dtype, input.shape});
  }
  const Items outputs = scope.lower();
  refuse_unsupported(session.model, session.unsupported);
  workspace.builder.set_source("");
  add_outputs(session.model, workspace.builder, outputs);

  Imported imported{
      std::move(workspace.builder).finish(), {}, {session.read_inputs.begin(), session.read_inputs.end()}};
  std::set<std::string_view> used;
  for (const Value node : all_nodes(imported.graph)) {
    if (const auto* weight = node->as<op::Weight>()) used.insert(weight->name);
  }
  std::erase_if(session.weights, [&](const auto& entry) { return !used.contains(entry.first); });
  for (const auto& entry : session.model.initializers) {
    if (!used.contains(entry.first) && !session.fixed.contains(entry.first))
      imported.graph.other_names.unused.push_back(entry.first);
  }
  imported.graph.other_names.fixed = std::move(session.fixed);
  imported.weights = std::move(session.weights);
  return imported;
}

TensorInfo describe(const ValueRecord& value, const Device& device) {
  const DType dtype = dtype_of(value);
  const bool has_rank = value.type.container == Container::Tensor && value.type.shape;
  TensorInfo info{value.name,           dtype,   {}, dtype == DType::String ? Device() : device,
                  value.type.container, has_rank};
  for (size_t axis = 0; has_rank && axis < value.type.shape->size(); ++axis) {
    const int64_t* fixed = std::get_if<int64_t>(&(*value.type.shape)[axis]);
    info.shape.push_back(fixed != nullptr ? Size(*fixed)
                                          : Size::symbol(0, size_name(value, axis), {0, 1, largest}));
  }
  return info;
}

}  // namespace

bool may_shape_graph(const Tensor& initializer) {
  return is_structure(initializer.dtype()) || initializer.dtype() == DType::String ||
         initializer.element_count() <= Evaluator::most_elements;
}

Importer::Importer(const Model& model, TensorReader& reader, const TensorMap& supplied,
                   const OnnxInputs& described)
    : model_(model),
      reader_(reader),
      supplied_(supplied),
      described_(described),
      unsupported_(list_unknown_operators(model)) {
  std::set<std::string_view> input_names;
  for (const ValueRecord& input : model.graph.inputs) {
    input_names.insert(input.name);
    if (described.contains(input.name) ||
        (!supplied.contains(input.name) && !model.initializers.contains(input.name)))
      inputs_.push_back(&input);
  }
  for (const std::vector<ValueRecord>* values : {&model.graph.inputs, &model.graph.outputs}) {
    for (const auto& [name, type] : *values) {
      if (!type.unsupported.empty())
        unsupported_.push_back(fmt::format("'{}' is {}", name, type.unsupported));
    }
  }
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > newest_opset)
    unsupported_.push_back(
        fmt::format("it uses opset {}, but the newest that Roost knows is {}", opset->second, newest_opset));
  if (!unsupported_.empty()) {
    // Lowering the rest adds the attributes and modes that are lacking.
    try {
      import(Detail::Optimal, {});
    } catch (const UnsupportedError&) {
      throw;
    } catch (const std::exception&) {
      refuse_unsupported(model, unsupported_);
    }
  }
  for (const auto& entry : described) {
    if (!input_names.contains(entry.first))
      fail<InputError>("the model has no input '{}'; it has {}", entry.first,
                       join(model.graph.inputs, ", ", &ValueRecord::name));
  }
  for (const auto& entry : supplied) {
    if (!input_names.contains(entry.first) && !model.initializers.contains(entry.first))
      fail<WeightError>("the model has no initializer or input '{}'", entry.first);
  }
}

std::vector<TensorInfo> Importer::inputs(const Device& device) const {
  std::vector<TensorInfo> infos;
  infos.reserve(inputs_.size());
  for (const ValueRecord* input : inputs_) infos.push_back(describe(*input, device));
  return infos;
}

std::vector<TensorInfo> Importer::outputs(const Device& device) const {
  std::vector<TensorInfo> infos;
  for (const ValueRecord& output : model_.graph.outputs) {
    if (std::ranges::count(infos, output.name, &TensorInfo::name) == 0)
      infos.push_back(describe(output, device));
  }
  return infos;
}

Imported Importer::import(Detail detail, std::span<const Datum> example) const {
  const bool has_example = detail == Detail::Pattern || detail == Detail::Exact;
  if (has_example && example.size() != inputs_.size())
    fail<InputError>("expected {} inputs ({}), found {}", inputs_.size(),
                     join(inputs_, ", ", &ValueRecord::name), example.size());
  const std::set<std::string_view> caches = find_caches(model_.graph);
  InputSizes sizes;
  std::vector<Declared> inputs;
  for (const ValueRecord* input : inputs_) {
    const auto described = described_.find(input->name);
    std::optional<Shape> shape;
    if (has_example) {
      shape = example_shape(*input, example[inputs.size()], detail == Detail::Exact, sizes);
    } else if (described != described_.end() && described->second.sizes) {
      shape = described_shape(*input, described->second, *described->second.sizes, sizes);
    } else if (input->type.shape) {
      shape = declared_shape(*input, *input->type.shape, caches.contains(input->name), sizes);
    } else {
      throw NeedsCall();
    }
    inputs.push_back({input->name, dtype_of(*input), input->type.container, std::move(shape)});
  }
  if (detail == Detail::Optimal) sizes.fix_at_optimum();

  const bool may_limit =
      detail == Detail::Declared &&
      std::ranges::none_of(described_, [](const auto& entry) { return entry.second.sizes.has_value(); });
  for (int round = 1;; ++round) {
    // With no inputs there is no later call to learn more from.
    Session session{model_, reader_, supplied_, example, detail == Detail::Exact || inputs.empty()};
    session.unsupported = unsupported_;
    Imported imported = lower_once(std::move(session), inputs, sizes, may_limit);
    if (round == most_rounds || !sizes.learn(imported.graph)) return imported;
  }
}

std::optional<Imported> Importer::for_any_call() const {
  try {
    return import(Detail::Declared, {});
  } catch (const NeedsCall&) {
    return std::nullopt;
  } catch (const Error& error) {
    if (dynamic_cast<const UnsupportedError*>(&error) == nullptr &&
        dynamic_cast<const FormatError*>(&error) == nullptr)
      throw;
  }
  // If fixed sizes fare no better, the fault is the model's.
  try {
    import(Detail::Optimal, {});
  } catch (const NeedsCall&) {  // NOLINT(bugprone-empty-catch): a call will tell
  }
  return std::nullopt;
}

std::optional<Imported> Importer::for_calls_like(std::span<const Datum> example) const {
  try {
    return import(Detail::Pattern, example);
  } catch (const NeedsCall&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Imported Importer::for_call(std::span<const Datum> example) const { return import(Detail::Exact, example); }

std::string Importer::pattern(std::span<const Datum> example, bool exact) {
  std::string text = exact ? "=" : "~";
  Extents seen;
  for (const Datum& input : example) {
    const auto* sequence = std::get_if<std::vector<Tensor>>(&input);
    if (sequence != nullptr && !sequence->empty())
      text += fmt::format("r{}", sequence->front().shape().size());
    for (const int64_t extent :
         std::holds_alternative<Tensor>(input) ? std::get<Tensor>(input).shape() : Extents()) {
      if (std::ranges::count(seen, extent) == 0) seen.push_back(extent);
      text += exact || extent < 2 ? fmt::format("{},", extent)
                                  : fmt::format("s{},", std::ranges::find(seen, extent) - seen.begin());
    }
    text += fmt::format("{};", input.index());
  }
  return text;
}

}  // namespace roost::onnx
