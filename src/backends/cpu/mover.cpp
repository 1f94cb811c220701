#include "backends/cpu/mover.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/step.h"
#include "backends/cpu/threads.h"
#include "core/elements.h"

namespace roost::cpu {
namespace {

constexpr int64_t tile_elements = 4096;
/// Of a tile that is not one run. Small ones keep reads and writes in flight together, in few streams.
constexpr int64_t side = 16;
constexpr int64_t elements_for_each_thread = 1 << 17;

struct alignas(cache_line) Tile {
  std::array<std::byte, tile_elements * sizeof(double)> bytes;
};

/// Whether any of the floats in `words` has all its exponent bits set. It tests several in each word.
bool has_special(const std::byte* words, int64_t count, DType dtype) {
  const uint64_t signs = element_bytes(dtype) == 2 ? 0x8000'8000'8000'8000 : 0x8000'0000'8000'0000;
  const int exponent_bits = dtype == DType::Float16 ? 5 : 8;
  uint64_t carries = 0;
  for (int64_t first = 0; first < count * element_bytes(dtype); first += 2 * lane_group) {
    std::array<uint64_t, lane_group / 4> group{};
    std::memcpy(group.data(), words + first, sizeof group);
    for (const uint64_t word : group) carries |= (word & ~signs) + (signs >> exponent_bits);
  }
  return (carries & signs) != 0;
}

/// One move, cut into tiles that follow each other through the source.
class TiledMove {
 public:
  explicit TiledMove(const Move& move)
      : move_(move),
        to_bytes_(element_bytes(move.to_dtype)),
        from_bytes_(element_bytes(move.from_dtype)),
        copy_in_(move_routines(move.from_dtype).copy),
        copy_out_(move_routines(move.to_dtype).copy) {
    std::vector<CopyAxis> axes = in_storage_order(move.axes);
    columns_ = axes.back();
    axes.pop_back();
    auto rows = std::ranges::find(axes, 1, &CopyAxis::from_stride);
    const bool transposes = rows != axes.end() && std::abs(columns_.from_stride) > 1;
    if (!transposes && !axes.empty()) rows = axes.end() - 1;
    if (!axes.empty()) {
      rows_ = *rows;
      axes.erase(rows);
    }
    tile_columns_ = std::min(columns_.extent, transposes ? side : tile_elements);
    tile_rows_ =
        std::min({rows_.extent, tile_elements / tile_columns_, side * divide_up(side, tile_columns_)});

    for (const CopyAxis& axis : axes) loops_.push_back({axis, 0, 0});
    loops_.push_back({in_tiles(rows_, tile_rows_), tile_rows_, 0});
    loops_.push_back({in_tiles(columns_, tile_columns_), 0, tile_columns_});
    std::erase_if(loops_, [](const Loop& loop) { return loop.axis.extent == 1; });
    std::ranges::sort(loops_, {}, [](const Loop& loop) { return std::abs(loop.axis.from_stride); });
    for (const Loop& loop : loops_) tile_count_ *= loop.axis.extent;

    if (move.from_dtype == move.to_dtype) return;
    if (move.from_dtype != DType::Float32) widen_ = convert_routine(move.from_dtype, DType::Float32);
    if (move.to_dtype != DType::Float32) narrow_ = convert_routine(DType::Float32, move.to_dtype);
  }

  /// The work is measured in elements, with those of a partial tile rounded up.
  int64_t work() const { return tile_count_ * tile_rows_ * tile_columns_; }

  /// Moves the tiles that start within [first, last) of the work. False if one overflows.
  bool run(int64_t first, int64_t last, std::array<Tile, 3>& scratch) const {
    const int64_t size = tile_rows_ * tile_columns_;
    bool fits = true;
    for (int64_t tile = divide_up(first, size); tile < divide_up(last, size); ++tile)
      fits &= run_tile(tile, scratch);
    return fits;
  }

 private:
  struct Loop {
    CopyAxis axis;
    int64_t rows;
    int64_t columns;
  };

  static CopyAxis in_tiles(const CopyAxis& axis, int64_t size) {
    return {divide_up(axis.extent, size), axis.to_stride * size, axis.from_stride * size};
  }

  bool run_tile(int64_t tile, std::array<Tile, 3>& scratch) const {
    int64_t to_offset = 0;
    int64_t from_offset = 0;
    int64_t rows = rows_.extent;
    int64_t columns = columns_.extent;
    for (const Loop& loop : loops_) {
      const int64_t position = tile % loop.axis.extent;
      tile /= loop.axis.extent;
      to_offset += position * loop.axis.to_stride;
      from_offset += position * loop.axis.from_stride;
      rows -= position * loop.rows;
      columns -= position * loop.columns;
    }
    rows = std::min(rows, tile_rows_);
    columns = std::min(columns, tile_columns_);
    std::byte* to = move_.to == nullptr ? nullptr : static_cast<std::byte*>(move_.to) + to_offset * to_bytes_;
    const std::byte* from = static_cast<const std::byte*>(move_.from) + from_offset * from_bytes_;
    if (move_.from_dtype != move_.to_dtype) return convert_tile(to, from, rows, columns, scratch);
    copy_out_(to, {rows_.to_stride, columns_.to_stride}, from, {rows_.from_stride, columns_.from_stride},
              rows, columns);
    return true;
  }

  bool convert_tile(std::byte* to, const std::byte* from, int64_t rows, int64_t columns,
                    std::array<Tile, 3>& scratch) const {
    const int64_t count = rows * columns;
    const bool is_readable = rows == 1 && columns_.from_stride == 1 && count % lane_group == 0 &&
                             reinterpret_cast<uintptr_t>(from) % from_bytes_ == 0;
    if (!is_readable) {
      std::byte* dense = scratch[0].bytes.data();
      std::memset(dense + count * from_bytes_, 0, (round_up(count, lane_group) - count) * from_bytes_);
      copy_in_(dense, {columns, 1}, from, {rows_.from_stride, columns_.from_stride}, rows, columns);
      from = dense;
    }
    const std::byte* result = from;
    for (const auto& [step, tile] : {std::pair(widen_, &scratch[1]), std::pair(narrow_, &scratch[2])}) {
      if (step == nullptr) continue;
      step(tile->bytes.data(), result, nullptr, nullptr, count);
      result = tile->bytes.data();
    }
    if (to != nullptr)
      copy_out_(to, {rows_.to_stride, columns_.to_stride}, result, {columns, 1}, rows, columns);
    return !move_.is_checked || !has_special(result, count, move_.to_dtype) ||
           !overflows(result, from, count);
  }

  bool overflows(const std::byte* result, const std::byte* from, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      if (std::isinf(scalar_as<double>(load_element(result + i * to_bytes_, move_.to_dtype))) &&
          std::isfinite(scalar_as<double>(load_element(from + i * from_bytes_, move_.from_dtype))))
        return true;
    }
    return false;
  }

  const Move& move_;
  int64_t to_bytes_;
  int64_t from_bytes_;
  decltype(MoveRoutines::copy) copy_in_;
  decltype(MoveRoutines::copy) copy_out_;
  MapRoutine widen_ = nullptr;
  MapRoutine narrow_ = nullptr;
  CopyAxis rows_{1, 0, 0};
  CopyAxis columns_{};
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tile_count_ = 1;
  /// The innermost first.
  std::vector<Loop> loops_;
};

}  // namespace

std::optional<size_t> CpuMover::move(const Device& /*device*/, std::span<const Move> moves, int threads) {
  std::vector<TiledMove> tiled;
  tiled.reserve(moves.size());
  std::vector<int64_t> starts{0};
  for (const Move& move : moves) starts.push_back(starts.back() + tiled.emplace_back(move).work());
  const int64_t total = starts.back();
  // Pools are kept by size, so it is all the threads or one.
  if (total < 2 * elements_for_each_thread) threads = 1;

  std::atomic<int64_t> cursor = 0;
  std::atomic<size_t> overflowed = moves.size();
  const auto work = [&](int /*worker*/) {
    std::array<Tile, 3> scratch;
    for (int64_t first = cursor.load(); first < total;) {
      // Large claims keep the threads on different pages, and small ones let them finish together.
      const int64_t last =
          std::min(total, first + std::max(4 * tile_elements, (total - first) / threads / 2));
      if (!cursor.compare_exchange_weak(first, last)) continue;
      for (size_t i = std::ranges::upper_bound(starts, first) - starts.begin() - 1; starts[i] < last; ++i) {
        if (!tiled[i].run(std::max(first, starts[i]) - starts[i], std::min(last, starts[i + 1]) - starts[i],
                          scratch))
          overflowed = i;
      }
      first = cursor.load();
    }
  };
  run_on_threads(threads, work);
  return overflowed == moves.size() ? std::nullopt : std::optional(overflowed.load());
}

}  // namespace roost::cpu
