#include "passes/lower.h"

#include <algorithm>

#include "ir/decompose.h"
#include "ir/rewrite.h"
#include "passes/align_channels.h"

namespace roost {
namespace {

bool has_kernel(const Node& node, const Target& target) {
  return backend_for(node.type.device).has_kernel(node, target.describe(node.type.device));
}

/// For a MatMul or a Conv, whose second operand is seen as a matrix.
Value pack_product(GraphBuilder& builder, auto product, std::vector<Value> inputs, int64_t width) {
  const Size depth = element_count(std::span(inputs[1]->shape()).first(inputs[1]->rank() - 1));
  const int64_t columns = inputs[1]->size(-1).constant();
  const Size panels = ceil_div(columns, width);
  const Value padded =
      builder.pad(builder.reshape(inputs[1], {depth, columns}), 1, 0, panels * width - columns, 0.0);
  inputs[1] = builder.swap_axes(builder.reshape(padded, {depth, panels, width}), 0, 1);
  product.panels = op::Panels{width, columns};
  return builder.add(product, std::move(inputs));
}

Value lower_convolution(GraphBuilder& builder, const Node& node, std::vector<Value> inputs,
                        const Target& target) {
  op::Conv conv = *node.as<op::Conv>();
  const Backend& backend = backend_for(node.type.device);
  const DeviceDescription& description = target.describe(node.type.device);
  const int64_t alignment = is_static(inputs[1]->shape()) && element_count(inputs[1]->shape()) != 0
                                ? backend.convolution_alignment(node, description)
                                : 0;
  if (alignment == 0) return decompose(builder, conv, inputs);

  // Windows that lie side by side are the rows of a plain product, with at most one copy to rearrange them.
  const auto tiles = [](const op::WindowAxis& axis) {
    return axis.stride == axis.size && axis.dilation == 1 && axis.before == 0;
  };
  const bool is_pointwise =
      std::ranges::all_of(conv.window, [](const op::WindowAxis& axis) { return axis.size == 1; });
  const bool is_aligned = mod(inputs[0]->size(-1), alignment) == 0;
  if (conv.groups == 1 ? std::ranges::all_of(conv.window, tiles) && (is_pointwise || !is_aligned)
                       : !is_aligned)
    return decompose(builder, conv, inputs);
  if (!is_aligned) align_channels(builder, conv, inputs[0], inputs[1], alignment);
  return pack_product(builder, conv, std::move(inputs), backend.panel_width(node, description));
}

Graph lower_composites(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) {
    if (node.is<op::Conv>() && !node.as<op::Conv>()->panels)
      return lower_convolution(builder, node, inputs, target);
    const bool spell_out = node.is<op::Norm>() || node.is<op::Softmax>() ||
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
