#include "passes/split_weights.h"

#include <algorithm>

#include "ir/operator_table.h"
#include "ir/rewrite.h"
#include "passes/weights/tables.h"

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

/// By node id, for the frontier and the nodes that it is moved from.
std::vector<Layout> find_layouts(const Graph& graph, std::vector<bool> is_needed) {
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    if (!is_needed[id] || !only_moves(*graph.nodes[id])) continue;
    for (const Value input : graph.nodes[id]->inputs) is_needed[input->id] = true;
  }
  std::vector<Layout> layouts(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    if (!is_needed[node->id]) continue;
    std::vector<const Layout*> operands;
    for (const Value input : node->inputs) operands.push_back(&layouts[input->id]);
    std::optional<Layout> derived = only_moves(*node) ? derive_layout(*node, operands) : std::nullopt;
    layouts[node->id] = derived ? std::move(*derived) : own_layout(*node);
  }
  return layouts;
}

}  // namespace

Graph split_weights(const Graph& graph, WeightPlanner& planner) {
  const std::vector<bool> frontier = find_frontier(graph);
  const std::vector<Layout> layouts = find_layouts(graph, frontier);
  const std::map<Value, Value> packed_tables = find_packed_tables(graph, layouts, frontier);
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>&) -> Value {
    if (!frontier[node.id]) return nullptr;
    const auto packed = packed_tables.find(&node);
    const Node& held = packed == packed_tables.end() ? node : *packed->second;
    const int64_t bytes = element_count(held.shape()).constant() * element_bytes(held.dtype());
    const Value weight =
        builder.weight(planner.store(layouts[held.id], held.type.device, bytes), held.dtype(), held.shape());
    return &held == &node ? weight : unpack_table(builder, weight, node.size(0));
  });
}

}  // namespace roost
