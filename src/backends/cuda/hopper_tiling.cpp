#include "backends/cuda/hopper_tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace roost::cuda {
namespace {

constexpr int most_shared_bytes = 227 * 1024;

double ceil_ratio(int64_t a, int64_t b) { return std::ceil(static_cast<double>(a) / static_cast<double>(b)); }

}  // namespace

int HopperTiling::shared_bytes() const {
  const int chunks = 4 * groups * 16 * (splits > 1 ? tile_columns : chunk_columns() + 8) * 4;
  return (stages + (compensated ? 2 : 0)) * stage_bytes() + chunks + 8 * (2 * stages + 4 * groups);
}

std::string HopperTiling::name() const {
  return fmt::format("product_{}x{}_stages{}{}{}{}{}", tile_rows(), tile_columns, stages,
                     splits > 1 ? fmt::format("_split{}", splits) : "", persistent ? "_persistent" : "",
                     alternates ? "_alternating" : "", compensated ? "_compensated" : "");
}

std::vector<HopperTiling> hopper_tilings(const HopperProblem& problem, bool compensated) {
  const int64_t depth_blocks = problem.depth_blocks;
  std::vector<HopperTiling> tilings;
  const auto add = [&](HopperTiling tiling) {
    // Compensated sums take twice the registers.
    if (compensated &&
        (tiling.alternates || tiling.tile_columns > 128 || (tiling.splits > 1 && tiling.groups > 1)))
      return;
    // Wide tiles that overhang by much never win.
    const double covered = ceil_ratio(problem.columns, tiling.tile_columns) * tiling.tile_columns;
    if (tiling.tile_columns > 64 && covered > 1.1 * static_cast<double>(problem.columns)) return;
    tiling.compensated = compensated;
    // As many stages as fit: leaving room for a second block on the multiprocessor measures slower.
    tiling.stages =
        static_cast<int>(std::min<int64_t>(tiling.persistent ? 8 : depth_blocks / tiling.splits, 24));
    while (tiling.shared_bytes() > most_shared_bytes) --tiling.stages;
    tilings.push_back(tiling);
  };
  for (const int columns : {16, 24, 32, 48, 64, 96, 128}) {
    for (const int splits : {1, 2, 3, 4, 6, 8}) {
      if (splits == 1 ||
          (depth_blocks % splits == 0 && depth_blocks / splits >= 3 && columns % (8 * splits) == 0)) {
        add({.tile_columns = columns, .splits = splits});
      }
    }
  }
  for (const int columns : {32, 48, 64, 96, 128}) add({.tile_columns = columns, .groups = 2});
  for (const int splits : {2, 4}) {
    if (depth_blocks % splits == 0 && depth_blocks / splits >= 8)
      add({.tile_columns = 128, .groups = 2, .splits = splits});
  }
  for (const int columns : {64, 96, 128}) {
    add({.tile_columns = columns, .group_slabs = 2, .groups = 2, .alternates = true, .persistent = true});
  }
  for (const int columns : {96, 128, 160, 192, 256}) {
    add({.tile_columns = columns, .groups = 2, .persistent = true});
  }
  return tilings;
}

// The constants are fitted to timings of whole transformers on an H100.
double estimate_time(const HopperTiling& tiling, const HopperProblem& problem) {
  const double blocks = ceil_ratio(problem.rows, tiling.tile_rows()) *
                        ceil_ratio(problem.columns, tiling.tile_columns) * tiling.splits;
  // Clusters of more than two cannot reach every multiprocessor.
  const double processors = problem.processors * (tiling.splits > 2 ? 0.9 : 1);
  const double waves = std::max(1.0, std::ceil(blocks / processors));
  const double steps = static_cast<double>(problem.depth_blocks) / tiling.splits;
  const double live_rows = std::min<double>(tiling.tile_rows(), static_cast<double>(problem.rows));

  // Cycles for one step, on the tensor cores or arriving from L2. A lone wave finds its first weights in
  // place.
  const double multiply =
      tiling.tile_rows() / 64.0 * std::max(2.0 * tiling.tile_columns, 64.0 + tiling.tile_columns);
  const double prefetched = waves == 1 ? std::min(1.0, tiling.stages / steps) : 0;
  const double arrive = (live_rows + tiling.tile_columns * (1 - 0.75 * prefetched)) * 128 / 62;
  const double compensation = 2 * multiply + 3.0 * (tiling.tile_rows() + tiling.tile_columns) + 150;
  const double sums = steps * std::max(multiply + (tiling.compensated ? compensation : 0), arrive);
  const double epilogue =
      250 + tiling.tile_rows() * tiling.tile_columns * 0.12 / tiling.groups * (tiling.alternates ? 2 : 1);
  const double exchange = tiling.splits > 1 ? 700 + 100 * tiling.splits : 0;
  // Multiprocessors that stay free let the next kernel start early.
  const double crowding = 1800 * std::min(1.0, blocks / processors);
  const double between_tiles = tiling.persistent ? 0 : 2000;

  constexpr double cycles_per_microsecond = 1750;
  const double finishing = (tiling.alternates ? 1 : waves) * (epilogue + exchange);
  return 1 + (waves * sums + (waves - 1) * between_tiles + finishing + crowding) / cycles_per_microsecond;
}

}  // namespace roost::cuda
