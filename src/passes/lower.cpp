#include "passes/lower.h"

#include "ir/decompose.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

bool has_kernel(const Node& node, const Target& target) {
  return backend_for(node.type.device).has_kernel(node, target.describe(node.type.device));
}

Value pack_product(GraphBuilder& builder, op::MatMul product, std::vector<Value> inputs, int64_t width) {
  const Size depth = inputs[1]->size(0);
  const int64_t columns = inputs[1]->size(1).constant();
  const Size panels = ceil_div(columns, width);
  const Value padded = builder.pad(inputs[1], 1, 0, panels * width - columns, 0.0);
  inputs[1] = builder.swap_axes(builder.reshape(padded, {depth, panels, width}), 0, 1);
  product.panels = op::Panels{width, columns};
  return builder.add(product, std::move(inputs));
}

Graph lower_composites(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) {
    const bool spell_out = node.is<op::Norm>() || node.is<op::Softmax>() || node.is<op::Conv>() ||
                           (node.is<op::Attention>() && !has_kernel(node, target));
    return spell_out ? decompose(builder, node.op, inputs) : nullptr;
  });
}

Graph lower_products(const Graph& graph, const Target& target) {
  const std::vector<bool> invariant = find_invariant_nodes(graph);
  return rewrite(graph,
                 [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) -> Value {
                   const auto* product = node.as<op::MatMul>();
                   if (product == nullptr || product->panels) return nullptr;
                   if (!has_kernel(node, target)) return decompose(builder, node.op, inputs);
                   if (node.rank() != 2 || invariant[node.id] || !invariant[node.inputs[1]->id])
                     return nullptr;
                   const Device& device = node.type.device;
                   return pack_product(builder, *product, inputs,
                                       backend_for(device).panel_width(node, target.describe(device)));
                 });
}

}  // namespace

Graph lower(const Graph& graph, const Target& target) {
  return lower_products(lower_composites(graph, target), target);
}

}  // namespace roost
