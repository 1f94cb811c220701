#pragma once

#include <vector>

#include "target/script.h"

namespace roost {

struct StagedGraph {
  struct Stage {
    /// It has no Control, and only tensors go in and out. Its inputs need not determine its symbols.
    Graph graph;
    /// Its sizes are known only in a call, so there is no shape to tune it for.
    bool has_measured_sizes = false;
  };
  std::vector<Stage> stages;
  Script script;
};

/// Whether the graph has a Control, or takes or gives anything but tensors of numbers.
bool needs_stages(const Graph& graph);

/// Cuts the graph, and its bodies, at each Control. A node runs in the first stage that needs it.
StagedGraph split_stages(const Graph& graph, const Device& target);

}  // namespace roost
