#include "frontend/pt2/nodes.h"

#include <array>
#include <limits>

#include "formats/json.h"
#include "formats/pt2.h"

namespace roost::pt2 {
namespace {

using aten::Argument;
using formats::elements;
using formats::integer;
using formats::Json;
using List = std::vector<Argument>;
/// What the names of an inlined graph stand for.
using Scope = std::map<std::string, Argument>;

constexpr int deepest = 32;
constexpr size_t longest_expression = 4096;
constexpr int64_t strided_layout = 7;

void check_depth(int depth) {
  if (depth > deepest) fail<FormatError>("the exported program is nested more than {} deep", deepest);
}

double real(const Json& value) {
  if (!value.is_string()) return value.get<double>();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return value == "Infinity"    ? infinity
         : value == "-Infinity" ? -infinity
                                : std::numeric_limits<double>::quiet_NaN();
}

std::string memory_format(int64_t number) {
  constexpr std::array names{"contiguous_format", "channels_last", "channels_last_3d", "preserve_format"};
  if (number < 1 || number > std::ssize(names)) fail<FormatError>("the memory format {} is unknown", number);
  return names[number - 1];
}

/// Every union of the schema is an object with one key, which names the kind.
Argument argument_of(std::string_view kind, const Json& value, int depth) {
  check_depth(depth);
  const auto each = [&](std::string_view element_kind) {
    List list;
    for (const Json& element : elements(value)) list.push_back(argument_of(element_kind, element, depth + 1));
    return Argument{std::move(list)};
  };
  if (kind == "as_none") return {};
  if (kind == "as_bool") return {value.get<bool>()};
  if (kind == "as_int") return {integer(value)};
  if (kind == "as_float") return {real(value)};
  if (kind == "as_string" || kind == "as_operator") return {value.get<std::string>()};
  if (kind == "as_name") return {aten::Reference{value.get<std::string>()}};
  if (kind == "as_tensor") return {aten::Reference{value.at("name").get<std::string>()}};
  if (kind == "as_graph") return {value.at("name").get<std::string>()};
  if (kind == "as_scalar_type") return {to_string(formats::pt2_dtype(value))};
  if (kind == "as_device") return {formats::pt2_device(value)};
  if (kind == "as_memory_format") return {memory_format(integer(value))};
  if (kind == "as_layout" && integer(value) == strided_layout) return {std::string("strided")};
  if (kind == "as_int_lists") return each("as_ints");
  if (kind == "as_nested_tensors") return each("as_tensors");
  if (kind.ends_with('s')) return each(kind.substr(0, kind.size() - 1));
  if (kind.empty() || kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    const auto& object = value.get_ref<const Json::object_t&>();
    if (object.size() != 1) fail<FormatError>("an argument must be of one kind, but is of {}", object.size());
    return argument_of(object.begin()->first, object.begin()->second, depth + 1);
  }
  fail<UnsupportedError>("the exported program has an argument of the kind {:.100}", kind);
}

List flattened(const Json& arguments) {
  List flat;
  for (const Json& each : elements(arguments)) {
    Argument argument = read_argument(each);
    if (auto* list = std::get_if<List>(&argument.held)) {
      flat.insert(flat.end(), list->begin(), list->end());
    } else {
      flat.push_back(std::move(argument));
    }
  }
  return flat;
}

Argument resolved(Argument argument, const Scope& scope) {
  if (auto* list = std::get_if<List>(&argument.held)) {
    for (Argument& element : *list) element = resolved(std::move(element), scope);
  } else if (const auto* reference = std::get_if<aten::Reference>(&argument.held)) {
    const auto found = scope.find(reference->name);
    if (found == scope.end()) fail<FormatError>("'{}' is read but never defined", reference->name);
    return found->second;
  }
  return argument;
}

std::string target_of(const Json& node) {
  std::string target = node.at("target").get<std::string>();
  constexpr std::string_view operators = "torch.ops.";
  return target.erase(0, target.starts_with(operators) ? operators.size() : target.starts_with('_') ? 1 : 0);
}

/// Where the graph is among the arguments of a region that changes nothing in inference.
std::optional<size_t> plain_region(const std::string& target, const Json& inputs) {
  if (target == "higher_order.wrap_with_set_grad_enabled") return 1;
  if (target == "higher_order.wrap_with_autocast" && inputs.at(2).at("arg").at("as_bool") == false) return 4;
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(int depth) : depth_(depth) {}

  aten::Body read_whole(const Json& graph) && {
    List operands;
    for (const Json& input : elements(graph.at("inputs"))) {
      const Argument parameter = read_argument(input);
      const auto* reference = std::get_if<aten::Reference>(&parameter.held);
      body_.parameters.push_back(reference ? reference->name : fmt::format("#{}", operands.size()));
      operands.push_back(parameter);
    }
    body_.results = read(graph, operands, "");
    return std::move(body_);
  }

 private:
  List read(const Json& graph, const List& operands, const std::string& prefix) {
    check_depth(++depth_);
    Scope scope;
    bind(scope, flattened(graph.at("inputs")), operands);
    for (const Json& node : elements(graph.at("nodes"))) {
      const std::string target = target_of(node);
      const Json& inputs = node.at("inputs");
      const auto position = plain_region(target, inputs);
      if (!position) {
        add(graph, node, prefix, scope);
        continue;
      }
      List passed;
      for (size_t i = *position + 1; i < inputs.size(); ++i)
        passed.push_back(resolved(read_argument(inputs[i].at("arg")), scope));
      const Json& region = inputs.at(*position).at("arg").at("as_graph").at("graph");
      const List results = read(region, passed, fmt::format("{}/", ++regions_));
      if (!node.at("outputs").empty() && !results.empty()) bind(scope, flattened(node["outputs"]), results);
    }
    --depth_;
    return std::get<List>(resolved({flattened(graph.at("outputs"))}, scope).held);
  }

  static void bind(Scope& scope, const List& names, const List& values) {
    if (names.size() != values.size())
      fail<FormatError>("a graph should pass {} values, but passes {}", names.size(), values.size());
    for (size_t i = 0; i < names.size(); ++i) {
      if (const auto* reference = std::get_if<aten::Reference>(&names[i].held))
        scope[reference->name] = values[i];
    }
  }

  void add(const Json& graph, const Json& node, const std::string& prefix, Scope& scope) {
    aten::Operation operation{target_of(node), {}, {}, "only PyTorch can run it"};
    char letter = 'a';
    for (const Json& input : elements(node.at("inputs"))) {
      const auto name = input.at("name").get<std::string>();
      const Json& argument = input.at("arg");
      operation.arguments[name.empty() ? std::string(1, letter) : name] =
          resolved(read_argument(argument), scope);
      ++letter;
      if (argument.contains("as_graph"))
        operation.bodies.push_back(Reader(depth_).read_whole(argument["as_graph"].at("graph")));
    }
    List outputs = flattened(node.at("outputs"));
    if (node["outputs"].empty()) outputs.emplace_back();
    for (const Argument& output : outputs) {
      const auto* reference = std::get_if<aten::Reference>(&output.held);
      aten::Result result{reference ? prefix + reference->name : "", std::nullopt};
      if (reference && graph.at("tensor_values").contains(reference->name))
        result.tensor = read_tensor(graph, reference->name);
      if (reference) scope[reference->name] = {aten::Reference{result.name}};
      operation.results.push_back(std::move(result));
    }
    body_.operations.push_back(std::move(operation));
  }

  aten::Body body_;
  int depth_;
  int regions_ = 0;
};

}  // namespace

aten::Body read_graph(const Json& graph) { return Reader(0).read_whole(graph); }

Argument read_argument(const Json& argument) { return argument_of("", argument, 0); }

aten::TracedTensor read_tensor(const Json& graph, const std::string& name) {
  const Json& meta = graph.at("tensor_values").at(name);
  if (integer(meta.at("layout")) != strided_layout) fail<UnsupportedError>("'{}' is no dense tensor", name);
  aten::TracedTensor tensor{
      to_string(formats::pt2_dtype(meta.at("dtype"))), {}, meta.at("device").at("type") == "cpu"};
  for (const Json& size : elements(meta.at("sizes"))) {
    tensor.shape.push_back(size.contains("as_int") ? std::to_string(integer(size["as_int"]))
                                                   : size.at("as_expr").at("expr_str").get<std::string>());
    if (tensor.shape.back().size() > longest_expression || tensor.shape.back().starts_with('-'))
      fail<FormatError>("'{}' cannot have the size {:.100}", name, tensor.shape.back());
  }
  return tensor;
}

}  // namespace roost::pt2
