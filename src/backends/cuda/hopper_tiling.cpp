#include "backends/cuda/hopper_tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace roost::cuda {
namespace {

constexpr int most_shared_bytes = 227 * 1024;
/// Leaves room for a block of the next kernel, which can then fetch its weights early.
constexpr int half_shared_bytes = 113 * 1024;

void add_with_stages(std::vector<HopperTiling>& tilings, HopperTiling tiling, int64_t depth_blocks,
                     int budget) {
  const int64_t wanted = tiling.persistent ? 8 : depth_blocks / tiling.splits;
  tiling.stages = static_cast<int>(std::min<int64_t>(wanted, 24));
  while (tiling.stages > 0 && tiling.shared_bytes() > budget) --tiling.stages;
  const bool is_new = tilings.empty() || tilings.back().name() != tiling.name();
  if (is_new && tiling.stages >= std::min<int64_t>(wanted, 3)) tilings.push_back(tiling);
}

double ceil_ratio(int64_t a, int64_t b) { return std::ceil(static_cast<double>(a) / static_cast<double>(b)); }

}  // namespace

int HopperTiling::shared_bytes() const {
  const int chunks = 4 * groups * 16 * (chunk_columns() + 8) * 4;
  return stages * stage_bytes() + chunks + 8 * (2 * stages + 4 * groups);
}

std::string HopperTiling::name() const {
  return fmt::format("product_{}x{}_stages{}{}{}{}{}", tile_rows(), tile_columns, stages,
                     splits > 1 ? fmt::format("_split{}", splits) : "", persistent ? "_persistent" : "",
                     alternates ? "_alternating" : "", sharers > 1 ? "_shared" : "");
}

std::vector<HopperTiling> hopper_tilings(int64_t depth_blocks) {
  std::vector<HopperTiling> tilings;
  const auto add_one_tile_per_block = [&](const HopperTiling& tiling) {
    for (const int budget : {half_shared_bytes, most_shared_bytes})
      add_with_stages(tilings, tiling, depth_blocks, budget);
  };
  for (const int columns : {16, 24, 32, 48, 64, 96, 128}) {
    for (const int splits : {1, 2, 4, 8}) {
      if (depth_blocks % splits == 0 && (splits == 1 || (columns <= 96 && depth_blocks / splits >= 2))) {
        add_one_tile_per_block({.tile_columns = columns, .splits = splits});
      }
    }
  }
  for (const int columns : {48, 64, 96, 128}) {
    add_with_stages(tilings, {.tile_columns = columns, .groups = 2}, depth_blocks, most_shared_bytes);
  }
  for (const int sharers : {1, 2}) {
    const auto add_persistent = [&](int columns, int slabs, bool alternates) {
      add_with_stages(tilings, {columns, slabs, 2, alternates, 1, sharers, true}, depth_blocks,
                      most_shared_bytes);
    };
    for (const int columns : {64, 96, 128}) add_persistent(columns, 2, true);
    for (const int columns : {128, 192, 256}) add_persistent(columns, 1, false);
  }
  return tilings;
}

double estimate_time(const HopperTiling& tiling, const HopperProblem& problem) {
  const double row_tiles =
      ceil_ratio(problem.rows, int64_t{tiling.tile_rows()} * tiling.sharers) * tiling.sharers;
  const double blocks = row_tiles * ceil_ratio(problem.columns, tiling.tile_columns) * tiling.splits;
  // Clusters of four or more cannot reach every multiprocessor.
  const double processors = tiling.splits >= 4 ? problem.processors * 0.97 : problem.processors;
  const double waves = std::max(1.0, std::ceil(blocks / processors));
  const auto steps = static_cast<double>(problem.depth_blocks) / tiling.splits;
  const double live_rows = std::min<double>(tiling.tile_rows(), static_cast<double>(problem.rows));

  // Cycles for one step: on the tensor cores, reading their operands from shared memory, and arriving from
  // L2.
  const double slabs = tiling.tile_rows() / 64.0;
  const double multiply = slabs * std::max(2.0 * tiling.tile_columns, 64.0 + tiling.tile_columns);
  const double prefetched = waves == 1 && !tiling.persistent ? std::min(1.0, tiling.stages / steps) : 0;
  const double arrive =
      (live_rows + tiling.tile_columns * (1 - 0.7 * prefetched) / tiling.sharers) * 128 / 56;
  const double latency = tiling.stages < steps ? 900.0 / tiling.stages : 0;
  const double sums = steps * std::max({multiply, arrive, latency});
  const double epilogue =
      250 + tiling.tile_rows() * tiling.tile_columns * 0.12 / tiling.splits + (tiling.splits > 1 ? 450 : 0);

  const bool shares_processor = tiling.shared_bytes() <= half_shared_bytes;
  const double between_tiles = tiling.persistent || shares_processor ? 0 : 1500;
  const double exposed_epilogues = tiling.alternates ? 1.5 : (shares_processor ? 0.5 + waves / 2 : waves);
  constexpr double cycles_per_microsecond = 1750;
  return 1.6 +
         (waves * sums + (waves - 1) * between_tiles + exposed_epilogues * epilogue) / cycles_per_microsecond;
}

}  // namespace roost::cuda
