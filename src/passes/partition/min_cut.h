#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace roost {

/// Splits the vertices of a network between its source and its sink at the least cost, by Dinic's algorithm.
class MinCut {
 public:
  static constexpr int source = 0;
  static constexpr int sink = 1;
  static constexpr double forbidden = std::numeric_limits<double>::infinity();

  int add_vertex();
  /// `cost` is paid if `from` ends up with the source and `to` with the sink.
  void add_edge(int from, int to, double cost);
  /// `cost` is paid once unless all of `vertices` end up on one side.
  void add_group(const std::vector<int>& vertices, double cost);

  /// By vertex: whether it is with the source. A tie goes to the sink. Some cut must have a finite cost.
  std::vector<bool> solve() &&;

 private:
  struct Edge {
    int to;
    double spare;
  };

  /// Returns whether the sink can still be reached.
  bool find_levels();
  double push(int vertex, double most);

  /// Edge 2i + 1 is the reverse of edge 2i.
  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> leaving_{2};
  std::vector<int> levels_;
  std::vector<size_t> tried_;
};

}  // namespace roost
