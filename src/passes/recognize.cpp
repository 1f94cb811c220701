#include "passes/recognize.h"

#include "ir/rewrite.h"
#include "passes/recognize/patterns.h"

namespace roost {
namespace {

/// Patterns are matched at their last node, in the new graph, so that one can build on another.
Value recognize(Simplifier& make, Value root, const Origins& origins) {
  if (!is_float(root->dtype())) return nullptr;
  if (root->is<op::Attention>()) return refine_attention(make, root);
  if (root->is<op::MatMul>()) return match_attention(make, root, origins);
  if (!root->is<op::Map>() || root->inputs.size() != 2) return nullptr;
  if (const Value gelu = match_gelu(make, root)) return gelu;
  if (const Value softmax = match_softmax(make, root)) return softmax;
  if (const Value norm = match_norm(make, root)) return norm;
  if (const Value norm = match_norm_parameter(make, root, origins)) return norm;
  return match_bias(make, root, origins);
}

}  // namespace

Graph recognize_patterns(const Graph& graph) {
  Origins origins(graph);
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) {
    Simplifier make(builder);
    Value result = builder.add(node.op, inputs);
    if (const Value recognized = recognize(make, result, origins)) result = recognized;
    origins.record(node, result);
    return result;
  });
}

}  // namespace roost
