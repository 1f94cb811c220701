#pragma once

#include "target/mover.h"

namespace roost::cuda {

/// Moves by one table-driven kernel, and uploads through pinned buffers, on a stream of its own.
class CudaMover : public Mover {
 public:
  void prepare(const DeviceDescription& description, const CompileOptions& options) final;
  std::optional<size_t> move(const Device& device, std::span<const Move> moves, int threads) final;
  std::optional<size_t> upload(const Device& device, std::span<const Move> moves, int threads) final;
};

}  // namespace roost::cuda
