#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/strided_copy.h"
#include "roost/graph.h"

namespace roost {

/// Elements that go from one row-major tensor to another, each to a place of its own.
struct Region {
  int64_t to = 0;
  int64_t from = 0;
  std::vector<CopyAxis> axes;
};

/// How to fill the memory that plans read as weights. Each slot is made of pieces of origins, moved and
/// converted but not otherwise changed. That needs no kernel of its own, and can be undone.
struct WeightProgram {
  struct Slot {
    Device device;
    int64_t bytes = 0;
  };

  struct Piece {
    size_t slot = 0;
    /// What the elements are stored as.
    DType dtype = DType::Float32;
    Region region;
  };

  /// One of the model's weights, a literal, or a result of arithmetic on those.
  struct Origin {
    /// Of a weight. A result has the names of the weights that it comes from.
    std::string name;
    DType dtype = DType::Float32;
    Extents shape;
    /// Narrower than `dtype` if every reader rounds it to that.
    DType canonical = DType::Float32;
    std::vector<Piece> pieces = {};

    /// Of a weight: the first device that reads it, and pieces of one slot that together hold all of its
    /// canonical value.
    Device device = {};
    std::vector<Piece> recovery = {};
    Tensor literal = {};
    /// Of a result: the position of its graph, and the origin of each of that graph's inputs.
    int graph = -1;
    std::vector<size_t> operands = {};
  };

  /// The weights come first, in the order of their names.
  std::vector<Origin> origins;
  size_t weight_count = 0;
  std::vector<Slot> slots;
  /// Static, with one output. Layers that are alike share one.
  std::vector<Graph> graphs;
  /// For each name that a plan's Weight buffer has.
  std::map<std::string, size_t> slot_by_buffer;
  /// Of the slots that calls read.
  int64_t call_bytes = 0;
};

}  // namespace roost
