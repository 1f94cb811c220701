#include "frontend/onnx/scope.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

constexpr int deepest_scope = 128;
/// Functions that call functions can make any number of nodes out of a small file.
constexpr int64_t most_nodes = 2'000'000;

/// Thrown for a node that is known not to be supported, and on reading its outputs.
struct Skipped : std::exception {};
/// Has its node's name already.
struct NamedFormatError : FormatError {
  using FormatError::FormatError;
};

std::string describe(const NodeRecord& node) {
  if (!node.name.empty()) return fmt::format("node '{}' ({})", node.name, node.qualified_type());
  return fmt::format("the {} node that gives '{}'", node.qualified_type(),
                     node.outputs.empty() ? "" : node.outputs[0]);
}

std::vector<std::string_view> names_read_by(const NodeRecord& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const GraphRecord* body : bodies_of(node))
    names.insert(names.end(), body->captures.begin(), body->captures.end());
  return names;
}

/// Those that lead to an output, each after its inputs' and otherwise in the file's order.
std::vector<const NodeRecord*> order_nodes(const GraphRecord& graph) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!output.empty() && !makers.emplace(output, i).second)
        fail<NamedFormatError>("{}: another node gives '{}' too", describe(graph.nodes[i]), output);
    }
  }
  enum class Mark : uint8_t { Unseen, Open, Done };
  std::vector<Mark> marks;
  std::vector<size_t> order;
  const auto visit = [&](size_t root) {
    for (std::vector<size_t> pending{root}; !pending.empty();) {
      const size_t node = pending.back();
      if (marks[node] != Mark::Unseen) {
        if (std::exchange(marks[node], Mark::Done) == Mark::Open) order.push_back(node);
        pending.pop_back();
        continue;
      }
      marks[node] = Mark::Open;
      for (const std::string_view name : names_read_by(graph.nodes[node])) {
        const auto maker = makers.find(name);
        if (maker == makers.end() || marks[maker->second] == Mark::Done) continue;
        if (marks[maker->second] == Mark::Open)
          fail<NamedFormatError>("{}: it depends on itself", describe(graph.nodes[node]));
        pending.push_back(maker->second);
      }
    }
  };
  marks.assign(graph.nodes.size(), Mark::Unseen);
  for (const ValueRecord& output : graph.outputs) {
    if (const auto maker = makers.find(output.name); maker != makers.end()) visit(maker->second);
  }
  std::vector<size_t> needed = std::exchange(order, {});
  std::ranges::sort(needed);
  marks.assign(graph.nodes.size(), Mark::Unseen);
  std::ranges::for_each(needed, visit);

  std::vector<const NodeRecord*> nodes;
  nodes.reserve(order.size());
  for (const size_t node : order) nodes.push_back(&graph.nodes[node]);
  return nodes;
}

}  // namespace

std::vector<std::string> list_unknown_operators(const Model& model) {
  std::map<std::string, const NodeRecord*> unknown;
  std::set<const GraphRecord*> seen;
  for (std::vector<const GraphRecord*> pending{&model.graph}; !pending.empty();) {
    const GraphRecord* graph = pending.back();
    pending.pop_back();
    if (!seen.insert(graph).second) continue;
    for (const NodeRecord* node : order_nodes(*graph)) {
      std::ranges::copy(bodies_of(*node), std::back_inserter(pending));
      if (find_lowering(node->qualified_type()) != nullptr) continue;
      if (const auto function = model.functions.find(function_key(*node));
          function != model.functions.end()) {
        pending.push_back(&function->second.body);
      } else {
        unknown.emplace(node->qualified_type(), node);
      }
    }
  }
  std::vector<std::string> lines;
  lines.reserve(unknown.size());
  for (const auto& [type, node] : unknown)
    lines.push_back(fmt::format("{}: there is no such operator in Roost", describe(*node)));
  return lines;
}

Scope::Scope(Workspace& space)
    : Scope(space, space.session.model.graph, nullptr, space.session.model.opsets, 0) {}

Scope::Scope(Workspace& space, const GraphRecord& graph, Scope& outer)
    : Scope(space, graph, &outer, outer.opsets_, outer.depth_ + 1) {
  attributes_ = outer.attributes_;
  if (&space != &outer.workspace) outer_ = nullptr;
}

Scope::Scope(Workspace& space, const GraphRecord& graph, Scope* outer, const Opsets& opsets, int depth)
    : workspace(space), graph_(graph), outer_(outer), opsets_(opsets), depth_(depth) {
  if (depth > deepest_scope)
    fail<FormatError>("functions and graphs are nested more than {} deep", deepest_scope);
  for (const StoredTensor& stored : graph.initializers) initializers_[stored.name] = &stored;
}

Item Scope::look_up(std::string_view name) {
  if (const auto found = items_.find(name); found != items_.end()) {
    // The mark of an output that could not be made.
    if (found->second.value == nullptr && !found->second.elements && found->second.shape) throw Skipped();
    return found->second;
  }
  if (const auto found = initializers_.find(name); found != initializers_.end())
    return items_[found->first] = {workspace.initializer(*found->second)};
  if (outer_ == nullptr) fail<FormatError>("nothing gives the value '{}'", name);
  return outer_->look_up(name);
}

int Scope::opset(std::string_view domain) const {
  for (const Opsets* opsets : {&opsets_, &workspace.session.model.opsets}) {
    if (const auto found = opsets->find(domain); found != opsets->end())
      return static_cast<int>(std::clamp<int64_t>(found->second, 0, INT32_MAX));
  }
  return 0;
}

const Attribute* Scope::resolve(const Attribute& attribute) const {
  const auto* reference = std::get_if<Attribute::Reference>(&attribute.held);
  if (reference == nullptr) return &attribute;
  const auto found = attributes_.find(reference->name);
  return found == attributes_.end() ? nullptr : found->second;
}

Items Scope::lower(const Items& inputs) {
  if (inputs.size() != graph_.inputs.size())
    fail<FormatError>("expected a graph with {} inputs, found {}", inputs.size(), graph_.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) define(graph_.inputs[i].name, inputs[i]);
  return lower();
}

Items Scope::lower() {
  for (const NodeRecord* node : order_nodes(graph_)) lower_node(*node);
  if (depth_ == 0 && !workspace.session.unsupported.empty()) return {};
  Items outputs;
  for (const ValueRecord& output : graph_.outputs) outputs.push_back(look_up(output.name));
  return outputs;
}

void Scope::lower_node(const NodeRecord& node) {
  Session& session = workspace.session;
  if (++session.nodes_lowered > most_nodes) fail<FormatError>("the model has more than {} nodes", most_nodes);
  Items outputs(node.outputs.size(), {.shape = Shape()});
  try {
    const Items made = run(node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= made.size() || (made[i].value == nullptr && !made[i].elements))
        fail<UnsupportedError>("its output {} is not supported", i);
      outputs[i] = made[i];
    }
  } catch (const Skipped&) {  // NOLINT(bugprone-empty-catch): its outputs stay marked
  } catch (const UnsupportedError& error) {
    session.unsupported.push_back(fmt::format("{}: {}", describe(node), error.what()));
  } catch (const NamedFormatError&) {
    throw;
  } catch (const FormatError& error) {
    // The builder has put the operator in front already.
    const std::string prefix = node.qualified_type() + ": ";
    const std::string_view reason = error.what();
    fail<NamedFormatError>("{}: {}", describe(node),
                           reason.substr(reason.starts_with(prefix) ? prefix.size() : 0));
  } catch (const std::logic_error&) {
    fail<NamedFormatError>("{}: its operands or attributes do not have the sizes that it takes",
                           describe(node));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.outputs[i].empty()) define(node.outputs[i], std::move(outputs[i]));
  }
}

Items Scope::run(const NodeRecord& node) {
  const Lowering* lowering = find_lowering(node.qualified_type());
  if (lowering == nullptr) {
    const auto& functions = workspace.session.model.functions;
    const auto function = functions.find(function_key(node));
    if (function == functions.end()) throw Skipped();
    return run_function(node, function->second);
  }
  if (opset(node.domain) == 0) fail<FormatError>("the model imports no version of its domain");
  workspace.builder.set_source(node.qualified_type());
  Call call(*this, node);
  Items outputs = (*lowering)(call);
  call.check_all_read();
  return outputs;
}

Items Scope::run_function(const NodeRecord& node, const FunctionRecord& function) {
  if (node.inputs.size() > function.body.inputs.size())
    fail<FormatError>("expected at most {} inputs, found {}", function.body.inputs.size(),
                      node.inputs.size());
  Items inputs(function.body.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].empty()) inputs[i] = look_up(node.inputs[i]);
  }
  Scope inner(workspace, function.body, nullptr, function.opsets, depth_ + 1);
  for (const std::vector<Attribute>* attributes : {&function.defaults, &node.attributes}) {
    for (const Attribute& attribute : *attributes) {
      if (const Attribute* resolved = resolve(attribute)) inner.attributes_[attribute.name] = resolved;
    }
  }
  return inner.lower(inputs);
}

}  // namespace roost::onnx
