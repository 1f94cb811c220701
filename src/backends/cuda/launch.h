#pragma once

#include <array>
#include <vector>

#include "backends/cuda/operation.h"

namespace roost::cuda {

/// With `overlaps`, the kernel may start before the one ahead of it in the stream has ended.
void launch_kernel(const Function& function, int64_t blocks, int threads, void** parameters, CUstream stream,
                   bool overlaps);

/// A KernelCall with its sizes and addresses filled in. Its members need a DeviceScope.
class BoundKernel {
 public:
  BoundKernel(const KernelCall& call, const Frame& frame);

  bool is_empty() const { return blocks_ == 0; }
  bool touches_caller() const;
  void launch(CUstream stream, bool overlaps);
  /// If the caller's memory has moved, points the kernel's node in `graph` at it.
  void follow_caller(const Frame& frame, CUgraphExec graph, CUgraphNode node);

 private:
  void bind(const Frame& frame);
  std::array<void*, 3> parameters();

  std::array<CUtensorMap, 2> maps_{};
  const KernelCall* call_;
  int64_t blocks_;
  std::vector<uint64_t> words_;
};

}  // namespace roost::cuda
