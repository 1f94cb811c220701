#pragma once

#include <optional>
#include <span>
#include <vector>

#include "roost/graph.h"
#include "target/weight_program.h"

namespace roost {

/// Some of a node's elements, as elements of an earlier node.
struct Part {
  Value source = nullptr;
  /// The source's own, or what a Cast has made of it.
  DType dtype = DType::Float32;
  Region region;
  /// No slice has been taken on the way, so the parts like this one cover the source.
  bool is_whole = true;
};

/// Where all of a static node's elements come from.
using Layout = std::vector<Part>;

/// That of a node that is its own source.
Layout own_layout(const Node& node);

/// Whether the node is of a kind that `derive_layout` may see through.
bool only_moves(const Node& node);

/// From the layouts of the node's operands. Nothing if strides cannot express the result, or if its elements
/// would take more than one conversion.
std::optional<Layout> derive_layout(const Node& node, std::span<const Layout* const> operands);

}  // namespace roost
