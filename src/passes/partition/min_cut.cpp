#include "passes/partition/min_cut.h"

#include <algorithm>

namespace roost {

int MinCut::add_vertex() {
  leaving_.emplace_back();
  return static_cast<int>(leaving_.size()) - 1;
}

void MinCut::add_edge(int from, int to, double cost) {
  leaving_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  leaving_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

void MinCut::add_group(const std::vector<int>& vertices, double cost) {
  const int entry = add_vertex();
  const int exit = add_vertex();
  add_edge(entry, exit, cost);
  for (const int vertex : vertices) {
    add_edge(vertex, entry, forbidden);
    add_edge(exit, vertex, forbidden);
  }
}

bool MinCut::find_levels() {
  levels_.assign(leaving_.size(), 0);
  levels_[source] = 1;
  std::vector<int> reached{source};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const size_t index : leaving_[reached[next]]) {
      const Edge& edge = edges_[index];
      if (edge.spare <= 0 || levels_[edge.to] != 0) continue;
      levels_[edge.to] = levels_[reached[next]] + 1;
      reached.push_back(edge.to);
    }
  }
  return levels_[sink] != 0;
}

double MinCut::push(int vertex, double most) {
  if (vertex == sink) return most;
  for (size_t& tried = tried_[vertex]; tried < leaving_[vertex].size(); ++tried) {
    const size_t index = leaving_[vertex][tried];
    Edge& edge = edges_[index];
    if (edge.spare <= 0 || levels_[edge.to] != levels_[vertex] + 1) continue;
    if (const double flow = push(edge.to, std::min(most, edge.spare)); flow > 0) {
      edge.spare -= flow;
      edges_[index ^ 1].spare += flow;
      return flow;
    }
  }
  return 0;
}

std::vector<bool> MinCut::solve() && {
  while (find_levels()) {
    tried_.assign(leaving_.size(), 0);
    while (push(source, forbidden) > 0) {
    }
  }
  return {levels_.begin(), levels_.end()};
}

}  // namespace roost
