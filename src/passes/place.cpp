#include "passes/place.h"

#include <map>

#include "ir/rewrite.h"

namespace roost {
namespace {

class Placer {
 public:
  Placer(const Graph& graph, Device target)
      : target_(std::move(target)), invariant_(find_invariant_nodes(graph)) {}

  Value operator()(GraphBuilder& builder, const Node& node, std::vector<Value> inputs) {
    const Device device = node.type.device == Device::target() ? target_ : node.type.device;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]->type.device == device) continue;
      inputs[i] = invariant_[node.inputs[i]->id] ? remake(builder, node.inputs[i], device)
                                                 : builder.transfer(inputs[i], device);
    }
    return add(builder, node, std::move(inputs), device);
  }

 private:
  static Value add(GraphBuilder& builder, const Node& node, std::vector<Value> inputs, const Device& device) {
    builder.set_source(node.source);
    builder.set_device(device);
    return node.is<op::Transfer>() ? inputs[0] : builder.add(node.op, std::move(inputs));
  }

  Value remake(GraphBuilder& builder, Value old, const Device& device) {
    Value& made = remade_[{old->id, device}];
    if (made == nullptr) {
      std::vector<Value> inputs;
      for (const Value input : old->inputs) inputs.push_back(remake(builder, input, device));
      made = add(builder, *old, std::move(inputs), device);
    }
    return made;
  }

  Device target_;
  std::vector<bool> invariant_;
  std::map<std::pair<int, Device>, Value> remade_;
};

}  // namespace

Graph place(const Graph& graph, const Device& target) { return rewrite(graph, Placer(graph, target)); }

}  // namespace roost
