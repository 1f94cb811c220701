#pragma once

#include "roost/graph.h"
#include "roost/report.h"
#include "target/backend.h"

namespace roost {

/// Where one node of a portable graph is to run.
struct Assignment {
  Device device;
  /// The node is made again on each device that reads it, since it depends only on weights and sizes.
  bool is_remade = false;
  /// The target's back end does not take it.
  bool is_refused = false;
  /// For a Call: a registered kernel runs it, and not its framework.
  bool has_kernel = false;
};

struct Partition {
  Device target;
  /// By node id.
  std::vector<Assignment> nodes;
  /// Each once.
  std::vector<Report::Fallback> fallbacks;
};

/// Where a Call runs. Throws UnsupportedError if nothing can run it.
Assignment assign_call(const Node& node, const Target& target);

/// Keeps all on the target but what has to leave it, and what is cheaper to compute beside that than to copy.
Partition partition(const Graph& graph, const Target& target, std::span<const std::string> fallback_ops);

}  // namespace roost
