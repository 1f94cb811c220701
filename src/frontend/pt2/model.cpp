#include "frontend/pt2/model.h"

#include <algorithm>
#include <tuple>

#include "formats/json.h"
#include "formats/pt2.h"
#include "frontend/pt2/guards.h"
#include "frontend/pt2/liveness.h"
#include "frontend/pt2/nodes.h"

namespace roost::pt2 {
namespace {

using aten::Source;
using formats::elements;
using formats::integer;
using formats::Json;

constexpr int64_t schema_major = 8;
constexpr int64_t largest_size = INT32_MAX;
constexpr int deepest_tree = 64;

std::string text(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

std::string unique_name(std::string name, const auto& is_taken) {
  while (is_taken(name)) name += '_';
  return name;
}

/// The keys of a container's parts, or none if they go by position.
std::vector<std::string> keys_of(const Json& tree, const Model& model) {
  if (tree.at("type") == "collections.namedtuple") {
    const auto fields = model.tuple_fields.find(text(tree, "context"));
    return fields == model.tuple_fields.end() ? std::vector<std::string>() : fields->second;
  }
  const Json parsed =
      Json::parse(tree.at("context").is_string() ? text(tree, "context") : "null", nullptr, false);
  if (!parsed.is_array()) return {};
  // A dataclass lists its fields that have values, and then those that are None.
  const Json& listed = !parsed.empty() && parsed[0].is_array() ? parsed[0] : parsed;
  std::vector<std::string> keys;
  for (const Json& key : listed)
    keys.push_back(key.is_string() ? key.get<std::string>() : key.is_primitive() ? key.dump() : "key");
  return keys;
}

/// Each leaf is named by the keys that lead to it. One that only positions lead to has an empty name.
void add_leaf_names(const Json& tree, const std::string& name, const Model& model,
                    std::vector<std::string>& names, int depth = 0) {
  if (depth > deepest_tree) fail<FormatError>("the call is nested more than {} deep", deepest_tree);
  if (tree.at("type").is_null()) return names.push_back(name);
  const auto& parts = elements(tree.at("children_spec"));
  const std::vector<std::string> keys = keys_of(tree, model);
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool has_key = keys.size() == parts.size();
    const std::string key = has_key ? keys[i] : std::to_string(i);
    add_leaf_names(parts[i], !name.empty() ? name + '_' + key : has_key ? key : "", model, names, depth + 1);
  }
}

class Reader {
 public:
  Reader(const formats::Pt2& archive, const Json& exported)
      : archive_(archive),
        exported_(exported),
        module_(exported.at("graph_module")),
        graph_(module_.at("graph")) {}

  Model read() && {
    aten::Body body = read_graph(graph_);
    model_.weights = archive_.weights;
    model_.constants = archive_.constants;
    model_.needing_pytorch = needing_pytorch(body);
    const std::set<std::string> live = remove_dead(body);
    read_call();
    read_sources(live);
    read_sinks(body.results);
    for (const Json& guard : exported_.contains("guards_code") ? elements(exported_["guards_code"]) : none_)
      assert_guard(guard.get<std::string>(), inputs_, model_.program.operations);
    std::ranges::move(body.operations, std::back_inserter(model_.program.operations));
    return std::move(model_);
  }

 private:
  void read_call() {
    const Json& call = module_.at("module_call_graph").at(0).at("signature");
    if (module_.contains("treespec_namedtuple_fields")) {
      for (const auto& [name, fields] :
           module_["treespec_namedtuple_fields"].get_ref<const Json::object_t&>())
        model_.tuple_fields[name] = fields.at("field_names").get<std::vector<std::string>>();
    }
    model_.argument_tree = text(call, "in_spec");
    model_.result_tree = text(call, "out_spec");
    const Json arguments = Json::parse(model_.argument_tree);
    const Json& both = arguments.at(1).at("children_spec");
    const Json& recorded = call.at("forward_arg_names");
    for (const Json& argument : elements(both.at(0).at("children_spec"))) {
      const size_t position = model_.positional_names.size();
      model_.positional_names.push_back(position < recorded.size() ? recorded.at(position).get<std::string>()
                                                                   : fmt::format("input_{}", position));
      add_leaf_names(argument, model_.positional_names.back(), model_, argument_names_);
    }
    add_leaf_names(both.at(1), "", model_, argument_names_);
    add_leaf_names(Json::parse(model_.result_tree).at(1), "", model_, result_names_);
  }

  void read_sources(const std::set<std::string>& live) {
    for (const Json& spec : elements(module_.at("signature").at("input_specs"))) {
      if (spec.contains("constant_input")) {
        model_.arguments.push_back({read_argument(spec["constant_input"].at("value"))});
      } else if (spec.contains("user_input")) {
        read_input(spec["user_input"].at("arg"));
      } else if (spec.contains("parameter")) {
        read_held(spec["parameter"], "parameter_name", live);
      } else if (spec.contains("buffer")) {
        read_held(spec["buffer"], "buffer_name", live);
      } else if (spec.contains("tensor_constant")) {
        read_held(spec["tensor_constant"], "tensor_constant_name", live);
      } else {
        fail<UnsupportedError>(
            "the model may hold only tensors, but this one has a script object or a token");
      }
    }
    check_leaves("arguments", model_.arguments.size(), argument_names_.size());
  }

  static void check_leaves(std::string_view what, size_t found, size_t expected) {
    if (found != expected) fail<FormatError>("the call should have {} {}, but has {}", expected, what, found);
  }

  void read_input(const Json& argument) {
    Leaf& leaf = model_.arguments.emplace_back(Leaf{read_argument(argument)});
    auto* reference = std::get_if<aten::Reference>(&leaf.value.held);
    if (!reference) return;
    if (!argument.contains("as_tensor"))
      fail<UnsupportedError>("the exported program takes a number that varies; pass it as a tensor");
    if (model_.arguments.size() > argument_names_.size())
      check_leaves("arguments", model_.arguments.size(), argument_names_.size());
    const std::string label = unique_name(argument_names_[model_.arguments.size() - 1],
                                          [&](const std::string& name) { return inputs_.contains(name); });
    const std::string name = std::exchange(reference->name, label);
    inputs_[label] = name;
    model_.program.sources.push_back({Source::Kind::Input, name, label, read_tensor(graph_, name), {}});
    const auto& sizes = elements(graph_["tensor_values"][name]["sizes"]);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis].contains("as_expr"))
        read_symbol(sizes[axis]["as_expr"], fmt::format("{}.shape[{}]", label, axis));
    }
  }

  void read_symbol(const Json& size, std::string label) {
    const std::string name = symbol_in(text(size, "expr_str"));
    if (name.empty()) return;
    const bool has_hint = size.contains("hint") && size["hint"].contains("as_int");
    const int64_t traced = has_hint ? integer(size["hint"]["as_int"]) : 2;
    SizeRange range{1, traced, largest_size};
    if (const Json& ranges = exported_.at("range_constraints"); ranges.contains(name)) {
      // Export writes 2 for a size without a lower bound, and lets its programs run on 0 and 1.
      const Json& low = ranges[name].at("min_val");
      const Json& high = ranges[name].at("max_val");
      if (!low.is_null() && integer(low) > 2) range.min = integer(low);
      if (!high.is_null()) range.max = std::min(integer(high), largest_size);
    }
    if (range.min > range.max) fail<FormatError>("{} has no size that it may take", label);
    range.opt = std::clamp(traced, range.min, range.max);
    model_.program.symbols.try_emplace(name, aten::Symbol{std::move(label), range, range.opt});
  }

  void read_held(const Json& spec, const char* key, const std::set<std::string>& live) {
    const std::string name = text(spec.at("arg"), "name");
    const std::string target = text(spec, key);
    if (spec.contains("persistent") && spec["persistent"] == false) model_.passing_buffers.push_back(target);
    Source source{Source::Kind::Weight, name, target, read_tensor(graph_, name), {}};
    const auto weight = archive_.weights.find(target);
    if (weight != archive_.weights.end()) {
      const LazyTensor& held = weight->second;
      const View view{held.storage.get(), held.storage_offset, held.shape, held.strides, held.dtype};
      source.label = model_.labels[target] = first_names_.try_emplace(view, target).first->second;
    }
    if (!live.contains(name)) return;
    if (weight == archive_.weights.end()) {
      const auto constant = archive_.constants.find(target);
      if (constant == archive_.constants.end())
        fail<UnsupportedError>("'{}' is missing or pickled, as a subclass of tensors is; save a plain tensor",
                               target);
      if (constant->second.is_fake)
        fail<WeightError>("constants and non-persistent buffers need values, but '{}' is meta or fake",
                          target);
      source.kind = Source::Kind::Literal;
      source.data = constant->second.read();
    }
    model_.program.sources.push_back(std::move(source));
  }

  void read_sinks(const std::vector<aten::Argument>& values) {
    const auto& specs = elements(module_.at("signature").at("output_specs"));
    check_leaves("outputs", values.size(), specs.size());
    std::vector<aten::Sink>& sinks = model_.program.sinks;
    std::vector<aten::Sink> updates;
    for (size_t i = 0; i < specs.size(); ++i) {
      const auto* reference = std::get_if<aten::Reference>(&values[i].held);
      if (!specs[i].contains("user_output")) {
        if (!reference) fail<FormatError>("a write lacks its value");
        const std::string written = written_by(specs[i]);
        updates.push_back({written + " (updated)", *reference, written});
        continue;
      }
      const size_t position = model_.results.size();
      Leaf& leaf = model_.results.emplace_back(Leaf{values[i]});
      if (!reference || position >= result_names_.size()) continue;
      const std::string& own = result_names_[position];
      const std::string label = unique_name(
          own.empty() ? fmt::format("output_{}", sinks.size()) : own,
          [&](const std::string& name) { return std::ranges::count(sinks, name, &aten::Sink::label) > 0; });
      sinks.push_back({label, *reference, std::nullopt});
      leaf = {{aten::Reference{label}}, !specs[i]["user_output"].at("arg").contains("as_tensor")};
    }
    check_leaves("results", model_.results.size(), result_names_.size());
    sinks.insert(sinks.end(), updates.begin(), updates.end());
  }

  std::string written_by(const Json& spec) const {
    if (!spec.contains("user_input_mutation"))
      fail<UnsupportedError>(
          "the program writes to the model's own tensors or trains it, but an engine keeps no state between "
          "calls");
    const std::string name = text(spec["user_input_mutation"], "user_input_name");
    for (const auto& [label, input] : inputs_) {
      if (input == name) return label;
    }
    fail<FormatError>("'{}' is written to but is no input", name);
  }

  using View = std::tuple<const void*, int64_t, Extents, Extents, DType>;

  const formats::Pt2& archive_;
  const Json& exported_;
  const Json& module_;
  const Json& graph_;
  const Json::array_t none_;
  Model model_;
  std::vector<std::string> argument_names_;
  std::vector<std::string> result_names_;
  /// Their names in the graph, by label.
  std::map<std::string, std::string> inputs_;
  std::map<View, std::string> first_names_;
};

}  // namespace

std::string symbol_in(std::string_view size) {
  constexpr std::string_view start = "Symbol('";
  if (!size.starts_with(start)) return "";
  size.remove_prefix(start.size());
  return std::string(size.substr(0, size.find('\'')));
}

Model read_model(const std::filesystem::path& path) {
  const formats::Pt2 archive = formats::read_pt2(path);
  const std::string& name = archive.file->name();
  return formats::with_json(archive.program, *archive.file, "its program", [&](const Json& exported) {
    if (const int64_t major = integer(exported.at("schema_version").at("major")); major != schema_major) {
      fail<FormatError>("'{}' is {} than this reader: its schema is version {}, but {} is expected", name,
                        major > schema_major ? "newer" : "older", major, schema_major);
    }
    try {
      return Reader(archive, exported).read();
    } catch (const FormatError& error) {
      fail<FormatError>("'{}' is corrupt in its program: {}", name, error.what());
    }
  });
}

}  // namespace roost::pt2
