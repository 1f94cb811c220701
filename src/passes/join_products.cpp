#include "passes/join_products.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace roost {
namespace {

using Group = std::vector<Value>;

Value bias_of(Value product) { return product->inputs.size() > 2 ? product->inputs[2] : nullptr; }

/// Whether the product's kernel can do the work that follows it, or write an output in place. As a slice of
/// a wider product it would need a kernel of its own for that.
bool has_epilogue(Value product, const Uses& uses) {
  Value last = product;
  while (!uses.is_output(last) && uses.readers(last).size() == 1) {
    const Value reader = uses.readers(last)[0];
    if (!reader->is<op::Reshape>() && !reader->is(MapOp::Cast)) break;
    last = reader;
  }
  return uses.is_output(last) ||
         std::ranges::all_of(uses.readers(last), [](Value reader) { return reader->is<op::Map>(); });
}

/// The members of a group share `a`, which is not invariant, so no member's weights depend on another member.
std::vector<Group> find_groups(const Graph& graph, const std::vector<bool>& invariant) {
  const Uses uses(graph);
  const auto can_join = [&](Value product, Value a) {
    const auto* attributes = product->as<op::MatMul>();
    if (attributes == nullptr || attributes->panels || product->inputs[0] != a) return false;
    const Value bias = bias_of(product);
    return invariant[product->inputs[1]->id] && (bias == nullptr || invariant[bias->id]) &&
           !has_epilogue(product, uses);
  };

  std::vector<Group> groups;
  for (const auto& a : graph.nodes) {
    if (invariant[a->id]) continue;
    const auto first = std::ssize(groups);
    for (const Value product : uses.readers(a.get())) {
      if (!can_join(product, a.get())) continue;
      const auto group = std::find_if(groups.begin() + first, groups.end(),
                                      [&](const Group& other) { return other[0]->op == product->op; });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(product);
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.size() < 2; });
  return groups;
}

/// Sets `copies` for every member of the group.
void join(GraphBuilder& builder, const Group& group, std::vector<Value>& copies) {
  const Value a = group[0]->inputs[0];
  std::vector<Value> matrices;
  for (const Value product : group) matrices.push_back(copies[product->inputs[1]->id]);
  std::vector<Value> inputs = {copies[a->id], builder.concat(matrices, -1)};

  if (std::ranges::any_of(group, [](Value product) { return bias_of(product) != nullptr; })) {
    const DType dtype = arithmetic_type(a->dtype());
    std::vector<Value> biases;
    for (const Value product : group) {
      const Value bias = bias_of(product);
      biases.push_back(bias != nullptr ? builder.cast(copies[bias->id], dtype)
                                       : builder.full({product->size(-1)}, 0.0, dtype));
    }
    inputs.push_back(builder.concat(biases, 0));
  }

  const Value joined = builder.add(group[0]->op, inputs);
  Size start = 0;
  for (const Value product : group) {
    copies[product->id] = builder.slice(joined, -1, start, product->size(-1));
    start = start + product->size(-1);
  }
}

}  // namespace

Graph join_products(const Graph& graph) {
  const std::vector<bool> invariant = find_invariant_nodes(graph);
  const std::vector<Group> groups = find_groups(graph, invariant);
  std::vector<const Group*> group_led_by(graph.nodes.size());
  for (const Group& group : groups) group_led_by[group[0]->id] = &group;

  // Invariant nodes go first, so that all of a group's weights are there when its first member is reached.
  std::vector<Value> order;
  for (const auto& node : graph.nodes) order.push_back(node.get());
  std::ranges::stable_partition(order, [&](Value node) { return invariant[node->id]; });

  GraphBuilder builder = builder_like(graph);
  std::vector<Value> copies(graph.nodes.size());
  for (const Value node : order) {
    builder.set_source(node->source);
    builder.set_device(node->type.device);
    if (const Group* group = group_led_by[node->id]) join(builder, *group, copies);
    if (copies[node->id] != nullptr) continue;
    std::vector<Value> inputs = node->inputs;
    for (Value& input : inputs) input = copies[input->id];
    copies[node->id] = builder.add(node->op, inputs);
  }
  for (const Output& output : graph.outputs)
    builder.output(output.name, copies[output.value->id], output.updates);
  return std::move(builder).finish();
}

}  // namespace roost
