#include "passes/split_weights.h"

#include <algorithm>
#include <map>

#include "ir/operator_table.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

constexpr int64_t harmless_elements = 1 << 22;

bool is_stored(const Node& node) { return node.is<op::Weight>() || node.is<op::Literal>(); }

/// By node id: whether it is worth computing ahead. What a kernel can make up as it goes is not, and
/// neither is a result far larger than the weights that it comes from.
std::vector<bool> find_hoistable_nodes(const Graph& graph) {
  const std::vector<bool> invariant = find_invariant_nodes(graph);
  const std::vector<bool> generated = find_generated_nodes(graph);
  std::vector<bool> hoistable(graph.nodes.size());
  std::vector<double> source_elements(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    if (!invariant[node->id] || generated[node->id]) continue;
    const auto elements = static_cast<double>(element_count(node->shape()).constant());
    double& sources = source_elements[node->id];
    sources = is_stored(*node) ? elements : 0;
    bool ready = true;
    for (const Value input : node->inputs) {
      sources += source_elements[input->id];
      ready = ready && (hoistable[input->id] || generated[input->id]);
    }
    hoistable[node->id] = ready && elements <= 2 * sources + harmless_elements;
  }
  return hoistable;
}

/// By node id: whether the call reads the node from memory that the weight program has filled.
std::vector<bool> find_frontier(const Graph& graph) {
  enum class Need : uint8_t { None, Elements, Memory, DenseMemory };
  const std::vector<bool> invariant = find_invariant_nodes(graph);
  const std::vector<bool> generated = find_generated_nodes(graph);
  const std::vector<bool> hoistable = find_hoistable_nodes(graph);
  std::vector<Need> needs(graph.nodes.size(), Need::None);
  std::vector<bool> frontier(graph.nodes.size());
  for (const Output& output : graph.outputs) needs[output.value->id] = Need::Elements;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = *graph.nodes[id];
    if (node.is<op::Call>()) {
      for (const Value input : node.inputs) needs[input->id] = Need::DenseMemory;
    }
    if (needs[id] == Need::None) continue;
    const bool is_dense = needs[id] == Need::DenseMemory;
    // Views and widening cost a loop kernel nothing, and leaving them to it lets readers share one copy.
    const bool is_stride_change = node.is<op::Reshape>() || (node.is<op::Broadcast>() && !is_dense);
    const bool is_free =
        is_stride_change || (needs[id] == Need::Elements && (is_view(node) || is_widening(node)));
    // A call makes nothing up as it goes, so even constants would take a kernel ahead of it.
    const bool spares_kernel = is_dense && invariant[id] && generated[id] &&
                               element_count(node.shape()).constant() <= harmless_elements;
    frontier[id] = (hoistable[id] || spares_kernel) && !is_free;
    if (frontier[id]) continue;
    const bool reads_memory = node.is<op::MatMul>() || node.is<op::Attention>();
    Need need = reads_memory ? Need::Memory : (is_stride_change ? needs[id] : Need::Elements);
    if (node.is<op::Conv>() || node.is<op::Sort>() || node.is<op::Scatter>()) need = Need::DenseMemory;
    for (const Value input : node.inputs) needs[input->id] = std::max(needs[input->id], need);
  }
  return frontier;
}

WeightRecipe make_recipe(std::string name, Value result) {
  // Ordered by id, which is an order that the nodes can be computed in.
  std::map<int, Value> ancestors;
  for (std::vector<Value> pending{result}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (ancestors.emplace(node->id, node).second)
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }

  WeightRecipe recipe{std::move(name), {}, {}};
  GraphBuilder builder;
  for (auto& entry : ancestors) {
    const Node& node = *entry.second;
    builder.set_device(node.type.device);
    builder.set_source(is_stored(node) ? "" : node.source);
    if (is_stored(node)) {
      entry.second = builder.input(std::to_string(recipe.sources.size()), node.dtype(), node.shape());
      if (const auto* weight = node.as<op::Weight>()) recipe.sources.emplace_back(weight->name);
      if (const auto* literal = node.as<op::Literal>()) recipe.sources.emplace_back(literal->tensor);
    } else {
      std::vector<Value> inputs;
      for (const Value input : node.inputs) inputs.push_back(ancestors.at(input->id));
      entry.second = builder.add(node.op, std::move(inputs));
    }
  }
  builder.output("weight", ancestors.at(result->id));
  recipe.graph = std::move(builder).finish();
  return recipe;
}

}  // namespace

SplitGraph split_weights(const Graph& graph) {
  const std::vector<bool> frontier = find_frontier(graph);
  SplitGraph split;
  split.call =
      rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>&) -> Value {
        if (!frontier[node.id]) return nullptr;
        // The NUL keeps the name apart from any of the model's own.
        split.weights.push_back(
            make_recipe(std::string(1, '\0') + std::to_string(split.weights.size()), &node));
        return builder.weight(split.weights.back().name, node.dtype(), node.shape());
      });
  return split;
}

}  // namespace roost
