#pragma once

#include <string_view>
#include <unordered_map>

#include "frontend/onnx/workspace.h"

namespace roost::onnx {

/// The names of one ONNX graph or function, while its nodes are lowered.
class Scope {
 public:
  /// The model's own graph.
  explicit Scope(Workspace& space);
  /// A graph inside `outer`. If it is built in another workspace, its captures have to be defined.
  Scope(Workspace& space, const GraphRecord& graph, Scope& outer);

  Workspace& workspace;

  void define(std::string_view name, Item item) { items_[name] = std::move(item); }
  /// Throws FormatError if nothing has the name.
  Item look_up(std::string_view name);
  /// Lowers the nodes that the graph's outputs need, and gives those.
  Items lower();
  /// The same, with the graph's inputs defined first.
  Items lower(const Items& inputs);

  /// Zero if the domain is not imported.
  int opset(std::string_view domain) const;
  /// Null if it refers to an attribute that the function's caller left out.
  const Attribute* resolve(const Attribute& attribute) const;

 private:
  Scope(Workspace& space, const GraphRecord& graph, Scope* outer, const Opsets& opsets, int depth);
  void lower_node(const NodeRecord& node);
  Items run(const NodeRecord& node);
  Items run_function(const NodeRecord& node, const FunctionRecord& function);

  const GraphRecord& graph_;
  Scope* outer_;
  const Opsets& opsets_;
  int depth_;
  std::unordered_map<std::string_view, Item> items_;
  std::unordered_map<std::string_view, const StoredTensor*> initializers_;
  std::map<std::string_view, const Attribute*> attributes_;
};

/// One line for each operator, in the nodes that the model's outputs need, that Roost has no lowering for.
std::vector<std::string> list_unknown_operators(const Model& model);

}  // namespace roost::onnx
