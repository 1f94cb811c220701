#include "passes/precision.h"

#include <algorithm>
#include <ranges>

#include "ir/operator_table.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// How many of the node's first operands may be multiplied with less accuracy than Float32's.
size_t narrow_operand_count(const Node& node) {
  if (node.inputs.empty() || widened(node.inputs[0]->dtype()) != DType::Float32) return 0;
  // An outer product gains no speed from it, and rotary angles (positions times frequencies) need every bit.
  if (node.is<op::MatMul>()) return node.inputs[0]->size(-1) == 1 ? 0 : 2;
  if (node.is<op::Conv>()) return 2;
  return node.is<op::Attention>() ? 3 : 0;
}

Operator in_float32(const Node& node, bool tf32) {
  Operator op = node.op;
  if (auto* constant = std::get_if<op::Constant>(&op)) constant->dtype = widened(constant->dtype);
  if (auto* map = std::get_if<op::Map>(&op)) map->result = widened(map->result);
  const bool allows_tf32 = tf32 && narrow_operand_count(node) > 0;
  const auto widen_product = [&](auto* product) {
    if (product == nullptr) return;
    product->result = widened(product->result);
    product->tf32 = allows_tf32;
  };
  widen_product(std::get_if<op::MatMul>(&op));
  widen_product(std::get_if<op::Conv>(&op));
  if (auto* attention = std::get_if<op::Attention>(&op)) attention->tf32 = allows_tf32;
  return op;
}

Graph compute_in_float32(const Graph& graph, bool tf32) {
  // Nodes read each other's wide results. The casts back to the model's types survive only at the outputs
  // and at calls.
  std::vector<Value> wide(graph.nodes.size());
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& narrow) {
    if (node.is<op::Call>()) return wide[node.id] = builder.add(node.op, narrow);
    std::vector<Value> inputs = node.inputs;
    for (Value& input : inputs) input = wide[input->id];
    const Value result = builder.add(in_float32(node, tf32), node.is<op::Bitcast>() ? narrow : inputs);
    wide[node.id] = builder.cast(result, widened(node.dtype()));
    return builder.cast(result, node.dtype());
  });
}

/// Where a node's result ends up.
struct Destination {
  bool product = false;  ///< Through views
  bool call = false;     ///< Through views
  bool mask = false;     ///< Through any node that is not a product
  bool image = false;    ///< A convolution's, through views
};

/// Whether `x` is a Conv with at most a factor and a term for each channel, as a batch norm leaves.
bool is_scaled_convolution(Value x) {
  for (const MapOp op : {MapOp::Add, MapOp::Mul}) {
    if (x->is(op) && x->inputs[1]->is<op::Broadcast>()) x = x->inputs[0];
  }
  return x->is<op::Conv>();
}

/// By node id: whether the node is a Conv, or pointwise work on one.
std::vector<bool> find_convolved_nodes(const Graph& graph) {
  std::vector<bool> convolved(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    const auto is_convolved = [&](Value input) -> bool { return convolved[input->id]; };
    convolved[node->id] =
        node->is<op::Conv>() || (node->is<op::Map>() && std::ranges::any_of(node->inputs, is_convolved));
  }
  return convolved;
}

/// Whether an operand is an image that has to reach memory: a convolution's, a pool's, or the earlier of two
/// branches that are added.
bool reads_image(const Node& node, size_t operand, const std::vector<bool>& convolved) {
  if (node.is<op::Conv>()) return operand == 0;
  const Value input = node.inputs[operand];
  if (node.is<op::Gather>() || node.is<op::Slice>())
    return convolved[(input->is<op::Reshape>() ? input->inputs[0] : input)->id];
  if (!node.is(MapOp::Add)) return false;
  const Value other = node.inputs[1 - operand];
  return convolved[other->id] && input->id < other->id && is_scaled_convolution(input);
}

std::vector<Destination> find_destinations(const Graph& graph) {
  const std::vector<bool> convolved = find_convolved_nodes(graph);
  std::vector<Destination> destinations(graph.nodes.size());
  for (const auto& node : std::views::reverse(graph.nodes)) {
    const Destination own = destinations[node->id];
    const size_t multiplied = narrow_operand_count(*node);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Destination& operand = destinations[node->inputs[i]->id];
      operand.product |= i < multiplied || (own.product && is_view(*node));
      operand.call |= node->is<op::Call>() || (own.call && is_view(*node));
      operand.image |= reads_image(*node, i, convolved) || (own.image && is_view(*node));
      operand.mask |= node->is<op::Attention>() ? i == 3 : own.mask && multiplied == 0;
    }
  }
  return destinations;
}

/// Whether all readers share one narrow copy of the node's result.
bool is_held_narrow(const Node& node, Destination destination) {
  if (node.dtype() != DType::Float32 || destination.call) return false;
  if (node.is<op::Norm>()) return destination.product;
  if (node.is<op::Map>() || node.is<op::Conv>()) return destination.image;
  // A mask's large values would overflow.
  return node.is<op::Weight>() && node.rank() >= 2 && !destination.mask;
}

Graph multiply_in(const Graph& graph, DType narrow) {
  const std::vector<Destination> destinations = find_destinations(graph);
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, std::vector<Value> inputs) {
    for (size_t i = 0; i < narrow_operand_count(node); ++i) inputs[i] = builder.cast(inputs[i], narrow);
    Value result = builder.add(node.op, inputs);
    if (is_held_narrow(node, destinations[node.id])) result = builder.cast(result, narrow);
    return builder.cast(result, node.dtype());
  });
}

}  // namespace

Graph apply_precision(const Graph& graph, Precision precision) {
  switch (precision) {
    case Precision::Float32: return compute_in_float32(graph, false);
    case Precision::TensorFloat32: return compute_in_float32(graph, true);
    case Precision::Float16: return multiply_in(graph, DType::Float16);
    case Precision::BFloat16: return multiply_in(graph, DType::BFloat16);
    case Precision::Model: break;
  }
  return rewrite(graph,
                 [](GraphBuilder&, const Node&, const std::vector<Value>&) -> Value { return nullptr; });
}

}  // namespace roost
