#pragma once

#include "backends/cuda/candidates.h"
#include "backends/cuda/launch.h"

namespace roost::cuda {

/// A segment's operations at one shape. The first run launches them one by one. Later ones replay a graph,
/// which is captured once the shape has shown that it recurs.
class Chain final : public Launcher {
 public:
  Chain(std::vector<const Operation*> operations, const BuildContext& context);
  void run(const Frame& frame, Stream stream) override;

 private:
  struct CallerNode {
    BoundKernel kernel;
    CUgraphNode node;
  };

  /// While capturing, `caller_nodes` collects the kernels that touch the caller's memory.
  void enqueue(const Frame& frame, CUstream stream, std::vector<CallerNode>* caller_nodes) const;
  void capture(const Frame& frame);

  std::vector<const Operation*> operations_;
  const BuildContext& context_;
  bool has_run_ = false;
  std::vector<CallerNode> caller_nodes_;
  /// Kept because its nodes name those of the executable graph.
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

}  // namespace roost::cuda
