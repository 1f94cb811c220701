#pragma once

#include <functional>
#include <vector>

#include "roost/graph_builder.h"

namespace roost {

/// Gives the replacement for `node` of the old graph, or null to keep it. `inputs` are its operands in the
/// new graph. The builder already has the node's source and device.
using RewriteRule = std::function<Value(GraphBuilder&, const Node& node, const std::vector<Value>& inputs)>;

/// Builds a new graph by applying `rule` to each node in order.
Graph rewrite(const Graph& graph, const RewriteRule& rule);

/// A builder that has the graph's symbols and requirements but no nodes.
GraphBuilder builder_like(const Graph& graph);

Graph copy_of(const Graph& graph);

/// The graph's nodes and those of its bodies, at any depth.
std::vector<Value> all_nodes(const Graph& graph);

/// Whether a node of the graph or of its bodies came from that operator of the model.
bool has_source(const Graph& graph, std::string_view source);

/// The sizes in a node's shape and attributes.
Shape sizes_of(const Node& node);

/// Who reads each node of a graph.
class Uses {
 public:
  explicit Uses(const Graph& graph);
  /// In graph order, each reader once.
  const std::vector<Value>& readers(Value value) const { return readers_[value->id]; }
  bool is_output(Value value) const { return is_output_[value->id]; }

 private:
  std::vector<std::vector<Value>> readers_;
  std::vector<bool> is_output_;
};

/// By node id: whether the node's value is the same in every call, because it comes from weights and
/// literals alone and no symbol or Call plays a part in it.
std::vector<bool> find_invariant_nodes(const Graph& graph);

/// By node id: whether the node is a few cheap steps from constants and positions, and reads no memory.
std::vector<bool> find_generated_nodes(const Graph& graph);

}  // namespace roost
