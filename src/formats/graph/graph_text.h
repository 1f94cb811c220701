#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "roost/graph.h"

// A portable graph as JSON. docs/engine-files.md defines it, and schema.h holds every name in it.
namespace roost::formats {

struct GraphText {
  std::string json;
  /// The row-major host tensors of numbers that the text refers to by position.
  std::vector<Tensor> literals;
};

GraphText write_graph(const Graph& graph);

/// Gives a literal's data in memory that the graph can keep. It checks the size before it allocates.
using LiteralReader = std::function<Tensor(size_t position, DType dtype, const Extents& shape)>;

/// Throws FormatError unless the text is a valid graph, with nothing in it that this release does not know.
Graph read_graph(std::string_view json, const LiteralReader& read_literal);

}  // namespace roost::formats
