#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace roost::cuda {

/// The constants of kernels/hopper_product.cuh, which explains them.
struct HopperTiling {
  int tile_columns = 0;
  int group_slabs = 1;
  int groups = 1;
  bool alternates = false;
  int splits = 1;

  bool persistent = false;

  bool compensated = false;
  int stages = 0;

  int tile_rows() const { return 64 * group_slabs * (alternates ? 1 : groups); }
  int chunk_columns() const { return splits > 1 || tile_columns <= 64 ? tile_columns / splits : 32; }
  int threads() const { return groups == 2 ? 384 : 160; }
  int stage_bytes() const { return (tile_rows() + tile_columns) * 128; }
  int shared_bytes() const;
  std::string name() const;
};

/// A product's sizes, with its depth in blocks of 128 bytes.
struct HopperProblem {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth_blocks = 0;
  int processors = 0;
};

std::vector<HopperTiling> hopper_tilings(const HopperProblem& problem, bool compensated);

/// In microseconds, within a chain of dependent launches.
double estimate_time(const HopperTiling& tiling, const HopperProblem& problem);

}  // namespace roost::cuda
