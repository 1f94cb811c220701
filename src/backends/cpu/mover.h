#pragma once

#include "target/mover.h"

namespace roost::cpu {

/// Moves tile by tile through L1, on several threads where there is enough to do.
class CpuMover : public Mover {
 public:
  std::optional<size_t> move(const Device& device, std::span<const Move> moves, int threads) final;
  std::optional<size_t> upload(const Device& device, std::span<const Move> moves, int threads) final {
    return move(device, moves, threads);
  }
};

}  // namespace roost::cpu
