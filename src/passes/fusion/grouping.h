#pragma once

#include <optional>
#include <vector>

#include "roost/graph.h"

namespace roost {

/// The tensor whose rows a kernel reduces or scans, and the axes that make up a row.
struct Rows {
  Shape shape;
  std::vector<int> axes;
  bool operator==(const Rows&) const = default;
};

/// What fusion has decided for one node.
struct Grouping {
  /// The node has a buffer. If it is not an input or a weight, a kernel fills that buffer, and computes on
  /// the way every node above it that has none.
  bool stored = false;
  /// The MatMul or Conv that this stored node is the epilogue of, which may be the node itself.
  Value product = nullptr;
  std::optional<Rows> rows;
  /// For a MatMul, Conv, Attention, Transfer or Call: the stored node that each operand is a view of.
  std::vector<Value> operand_bases;
};

/// Decides which values reach memory. By node id.
std::vector<Grouping> group_nodes(const Graph& graph);

/// Whether a Concat is written by one kernel for each part, rather than read through a choice among them.
bool is_written_in_parts(const Node& node);

Value skip_reshapes(Value value);

}  // namespace roost
