#include "passes/place.h"

#include <map>

#include "ir/rewrite.h"

namespace roost {
namespace {

class Placer {
 public:
  Placer(const Graph& graph, const Partition& partition) : partition_(partition), uses_(graph) {}

  Value operator()(GraphBuilder& builder, const Node& node, const std::vector<Value>& /*inputs*/) {
    const Value placed = on(builder, &node, partition_.nodes[node.id].device);
    if (!uses_.is_output(&node)) return placed;
    return on(builder, &node, node.type.device == Device::target() ? partition_.target : node.type.device);
  }

 private:
  /// The value of a node of the old graph on `device`.
  Value on(GraphBuilder& builder, Value old, const Device& device) {
    Value& made = made_[{old->id, device}];
    if (made != nullptr) return made;
    const Assignment& assignment = partition_.nodes[old->id];
    Device home = assignment.is_remade ? device : assignment.device;
    if (assignment.is_refused && home == partition_.target) home = Device();
    made = home == device ? make(builder, *old, device) : builder.transfer(on(builder, old, home), device);
    return made;
  }

  Value make(GraphBuilder& builder, const Node& node, const Device& device) {
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value input : node.inputs) inputs.push_back(on(builder, input, device));
    if (node.is<op::Transfer>()) return inputs[0];
    Operator op = node.op;
    if (auto* call = std::get_if<op::Call>(&op); call != nullptr && partition_.nodes[node.id].has_kernel)
      call->framework.clear();
    builder.set_source(node.source);
    builder.set_device(device);
    return builder.add(std::move(op), std::move(inputs));
  }

  const Partition& partition_;
  Uses uses_;
  std::map<std::pair<int, Device>, Value> made_;
};

}  // namespace

Graph place(const Graph& graph, const Partition& partition) {
  return rewrite(graph, Placer(graph, partition));
}

}  // namespace roost
