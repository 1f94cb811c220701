#include "backends/cuda/mover.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "backends/cpu/threads.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/function.h"
#include "backends/cuda/launch.h"
#include "core/fail.h"

namespace roost::cuda {
namespace {

constexpr int block_threads = 256;
constexpr int64_t tile_elements = 4096;
constexpr size_t most_axes = 6;
/// As many as fit into a kernel's 4 KiB of parameters.
constexpr size_t most_moves = 23;
/// An upload goes in chunks. Each of its threads fills one pinned buffer while its other is on the way.
constexpr int64_t chunk_bytes = 1 << 20;
constexpr int64_t most_upload_threads = 16;

/// These four are as in kernels/moves.cuh.
enum class Kind : uint8_t { Bits8, Bits16, Bits32, Bits64, Float16, BFloat16, Float32, Float64 };
enum class Way : uint8_t { Direct, Transposing, Words, Narrowing };
struct Entry {
  void* to;
  const void* from;
  int32_t first_block;
  int32_t number;
  Kind to_kind;
  Kind from_kind;
  Way way;
  uint8_t column_bits;
  uint8_t rank;
  uint8_t is_checked;
  std::array<CopyAxis, most_axes> axes;
};
struct Table {
  int32_t* overflow;
  int64_t count;
  std::array<Entry, most_moves> entries;
};
static_assert(sizeof(Table) <= 4096);

std::shared_ptr<Function> moves_function(const DeviceDescription& description) {
  const std::string source = fmt::format(
      "constexpr int threads = {}, tile_elements = {}, most_axes = {}, most_moves = {};\n#include "
      "\"moves.cuh\"\n",
      block_threads, tile_elements, most_axes, most_moves);
  return Function::get("roost_moves", source, 0, std::stoi(description.architecture.substr(3)),
                       description.device.index());
}

/// What one device's moves share, for the life of the process.
struct Station {
  std::mutex mutex;
  std::shared_ptr<Function> function;
  std::shared_ptr<CUstream_st> stream;
  std::shared_ptr<void> overflow;
  std::shared_ptr<void> pinned;
  /// By buffer in `pinned`.
  std::vector<std::shared_ptr<CUevent_st>> sent;

  /// These need the mutex and a DeviceScope.
  void open(const Device& device, const CompileOptions& options) {
    if (function) return;
    Backend& backend = backend_for(device);
    std::shared_ptr<Function> built = moves_function(backend.describe(device, {}));
    built->build(DiskCache(options), true);
    stream = make_stream(device.index());
    overflow = backend.allocate_shared(device, sizeof(int32_t));
    function = std::move(built);
  }

  void reserve_buffers(const Device& device, int64_t count) {
    if (count <= std::ssize(sent)) return;
    pinned = backend_for(device).allocate_shared(device, count * chunk_bytes);
    while (std::ssize(sent) < count) sent.push_back(make_event(device.index(), CU_EVENT_DISABLE_TIMING));
  }
};

Station& station_of(const Device& device) {
  static std::mutex mutex;
  static auto* stations = new std::map<int, Station>();
  const std::lock_guard lock(mutex);
  return (*stations)[device.index()];
}

Kind kind_of(DType dtype, bool converts) {
  if (!converts) return static_cast<Kind>(std::countr_zero(static_cast<uint64_t>(element_bytes(dtype))));
  if (element_bytes(dtype) == 2) return dtype == DType::Float16 ? Kind::Float16 : Kind::BFloat16;
  return dtype == DType::Float32 ? Kind::Float32 : Kind::Float64;
}

int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

/// Chooses how to walk at most `most_axes` axes, which are in storage order. Gives the number of blocks.
int64_t arrange(Entry& entry, const Move& move, std::vector<CopyAxis> axes) {
  const CopyAxis columns = axes.back();
  axes.pop_back();
  const int64_t from_bytes = element_bytes(move.from_dtype);
  const bool narrows = move.from_dtype == DType::Float32 && element_bytes(move.to_dtype) == 2;
  const uint64_t addresses =
      device_pointer(entry.to) | device_pointer(entry.from) | columns.extent * from_bytes;
  if (axes.empty() && columns.to_stride == 1 && columns.from_stride == 1 && addresses % 16 == 0 &&
      (narrows || move.from_dtype == move.to_dtype)) {
    entry.way = narrows ? Way::Narrowing : Way::Words;
    entry.axes[0].extent = columns.extent * from_bytes / 16;
    return divide_up(entry.axes[0].extent, tile_elements / 2);
  }
  if (axes.empty()) axes.push_back({1, 0, 0});
  auto rows = std::ranges::find(axes, 1, &CopyAxis::from_stride);
  const bool transposes =
      rows != axes.end() && rows->extent >= 16 && columns.from_stride > 1 && from_bytes <= 4;
  std::iter_swap(axes.begin(), transposes ? rows : axes.end() - 1);
  entry.way = transposes ? Way::Transposing : Way::Direct;
  entry.column_bits =
      transposes ? 6 : std::bit_width(static_cast<uint64_t>(std::min(columns.extent, tile_elements) - 1));
  entry.rank = axes.size() + 1;
  entry.axes[0] = columns;
  std::ranges::copy(axes, entry.axes.begin() + 1);
  int64_t blocks = divide_up(columns.extent, int64_t{1} << entry.column_bits) *
                   divide_up(axes[0].extent, tile_elements >> entry.column_bits);
  for (size_t i = 1; i < axes.size(); ++i) blocks *= axes[i].extent;
  return blocks;
}

/// Packs moves into launches.
class Batch {
 public:
  explicit Batch(const Station& station) : station_(station) {
    table_.overflow = static_cast<int32_t*>(station.overflow.get());
  }

  /// `number` is what an overflow reports.
  void add(const Move& move, int32_t number) {
    std::vector<CopyAxis> axes = in_storage_order(move.axes);
    if (axes.size() > most_axes) return add_in_slices(move, std::move(axes), number);
    const bool converts = move.from_dtype != move.to_dtype;
    Entry entry{};
    entry.to = move.to;
    entry.from = move.from;
    entry.number = number;
    entry.to_kind = kind_of(move.to_dtype, converts);
    entry.from_kind = kind_of(move.from_dtype, converts);
    entry.is_checked = static_cast<uint8_t>(move.is_checked);
    const int64_t blocks = arrange(entry, move, std::move(axes));
    if (table_.count == most_moves || blocks_ + blocks > INT32_MAX) launch();
    entry.first_block = static_cast<int32_t>(std::exchange(blocks_, blocks_ + blocks));
    table_.entries.at(table_.count++) = entry;
  }

  void launch() {
    void* parameters = &table_;
    if (blocks_ > 0)
      launch_kernel(*station_.function, blocks_, block_threads, &parameters, station_.stream.get(), false);
    table_.count = blocks_ = 0;
  }

 private:
  void add_in_slices(Move move, std::vector<CopyAxis> axes, int32_t number) {
    const CopyAxis outer = axes.front();
    move.axes.assign(axes.begin() + 1, axes.end());
    for (int64_t i = 0; i < outer.extent; ++i) {
      add(move, number);
      if (move.to != nullptr)
        move.to = static_cast<char*>(move.to) + outer.to_stride * element_bytes(move.to_dtype);
      move.from = static_cast<const char*>(move.from) + outer.from_stride * element_bytes(move.from_dtype);
    }
  }

  const Station& station_;
  Table table_{};
  int64_t blocks_ = 0;
};

char* end_of(const Move& dense) {
  return static_cast<char*>(dense.to) + dense.element_count() * element_bytes(dense.to_dtype);
}

/// The part of a dense move that lands in [first, last), redirected to `pinned`, which stands for `first`.
Move within(Move move, const char* first, const char* last, void* pinned) {
  const char* start = std::max<const char*>(first, static_cast<char*>(move.to));
  const int64_t width = element_bytes(move.to_dtype);
  const int64_t count = (std::min<const char*>(last, end_of(move)) - start) / width;
  const int64_t skipped = (start - static_cast<char*>(move.to)) / width;
  move.from = static_cast<const char*>(move.from) + skipped * element_bytes(move.from_dtype);
  move.to = static_cast<char*>(pinned) + (start - first);
  move.axes = {{count, 1, 1}};
  return move;
}

/// Converts one chunk of an upload into a pinned buffer, and queues its transfer.
std::optional<size_t> send_chunk(const Station& station, int64_t buffer, std::span<const Move> moves,
                                 int64_t chunk) {
  char* pinned = static_cast<char*>(station.pinned.get()) + buffer * chunk_bytes;
  char* first = static_cast<char*>(moves[0].to) + chunk * chunk_bytes;
  char* last = first + std::min<int64_t>(chunk_bytes, end_of(moves.back()) - first);
  const size_t start = std::ranges::upper_bound(moves, first, {}, end_of) - moves.begin();
  std::vector<Move> parts;
  for (size_t i = start; i < moves.size() && moves[i].to < last; ++i)
    parts.push_back(within(moves[i], first, last, pinned));
  check(driver().cuEventSynchronize(station.sent[buffer].get()), "upload weights");
  if (const auto part = mover_for(Device()).move(Device(), parts, 1)) return start + *part;
  check(driver().cuMemcpyAsync(device_pointer(first), device_pointer(pinned), last - first,
                               station.stream.get()),
        "upload weights");
  check(driver().cuEventRecord(station.sent[buffer].get(), station.stream.get()), "upload weights");
  return std::nullopt;
}

}  // namespace

void CudaMover::prepare(const DeviceDescription& description, const CompileOptions& options) {
  const std::shared_ptr<Function> function = moves_function(description);
  function->build(DiskCache(options), description.present);
  if (!description.present) return;
  Station& station = station_of(description.device);
  const std::lock_guard lock(station.mutex);
  const DeviceScope scope(description.device.index());
  station.open(description.device, options);
}

std::optional<size_t> CudaMover::move(const Device& device, std::span<const Move> moves, int /*threads*/) {
  Station& station = station_of(device);
  const std::lock_guard lock(station.mutex);
  const DeviceScope scope(device.index());
  station.open(device, {.cache = false});
  int32_t& overflow = *static_cast<int32_t*>(station.overflow.get());
  overflow = -1;
  Batch batch(station);
  for (size_t i = 0; i < moves.size(); ++i) batch.add(moves[i], static_cast<int32_t>(i));
  batch.launch();
  check(driver().cuStreamSynchronize(station.stream.get()), "move weights");
  return overflow < 0 ? std::nullopt : std::optional<size_t>(overflow);
}

std::optional<size_t> CudaMover::upload(const Device& device, std::span<const Move> moves, int threads) {
  Station& station = station_of(device);
  const std::lock_guard lock(station.mutex);
  const DeviceScope scope(device.index());
  station.open(device, {.cache = false});
  const int64_t chunks =
      moves.empty() ? 0 : divide_up(end_of(moves.back()) - static_cast<char*>(moves[0].to), chunk_bytes);
  // Pools are kept by size, so it is all the threads or one.
  if (chunks < 2) threads = 1;
  const int64_t lanes = std::min<int64_t>(threads, most_upload_threads);
  station.reserve_buffers(device, 2 * lanes);

  std::atomic<int64_t> next = 0;
  std::atomic<size_t> overflowed = moves.size();
  std::vector<std::exception_ptr> failures(lanes);
  const auto work = [&](int lane) {
    if (lane >= lanes) return;
    try {
      const DeviceScope own_scope(device.index());
      for (int64_t turn = 0, chunk = next++; chunk < chunks; chunk = next++, ++turn) {
        if (const auto failed = send_chunk(station, int64_t{2} * lane + turn % 2, moves, chunk))
          overflowed = *failed;
      }
    } catch (...) {
      failures[lane] = std::current_exception();
    }
  };
  cpu::run_on_threads(threads, work);
  check(driver().cuStreamSynchronize(station.stream.get()), "upload weights");
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return overflowed == moves.size() ? std::nullopt : std::optional(overflowed.load());
}

}  // namespace roost::cuda
