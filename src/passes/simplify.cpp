#include "passes/simplify.h"

#include "ir/rewrite.h"
#include "passes/simplify/simplifier.h"

namespace roost {

Graph simplify(const Graph& graph) {
  return rewrite(graph, [](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) {
    return Simplifier(builder).add(node.op, inputs);
  });
}

}  // namespace roost
