#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/step.h"

namespace roost::cpu {
namespace {

/// Below this, counting digits costs more than comparing.
constexpr int64_t shortest_radix_row = 192;

struct Entry {
  uint64_t key;
  int64_t position;
};

/// An unsigned number that sorts as `value` does. The two zeros are one, and so are all NaNs.
template <class T>
auto ordered_bits(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Bits>(value) ^ sign;
  } else {
    const auto bits = std::bit_cast<Bits>(value + T{0});
    return std::isnan(value) ? ~Bits{0} : ((bits & sign) != 0 ? ~bits : bits | sign);
  }
}

/// Returns whichever of the two arrays the sorted entries end up in.
Entry* radix_sort(Entry* entries, Entry* spare, int64_t length) {
  uint64_t differing = 0;
  for (int64_t i = 0; i < length; ++i) differing |= entries[i].key ^ entries[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 255) == 0) continue;
    std::array<int64_t, 256> starts{};
    for (int64_t i = 0; i < length; ++i) ++starts[entries[i].key >> shift & 255];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (int64_t i = 0; i < length; ++i) spare[starts[entries[i].key >> shift & 255]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

/// A task is a row.
template <class T>
class SortStep : public Step {
 public:
  SortStep(const SortKernel& kernel, const std::vector<Argument>& arguments, std::span<const int64_t> symbols)
      : flip_(kernel.descending ? ~uint64_t{0} : 0),
        rows_(kernel.rows.evaluate(symbols)),
        length_(kernel.length.evaluate(symbols)),
        keys_(arguments[kernel.keys].buffer),
        output_(arguments[kernel.output].buffer) {}

  Demand demand() const override {
    return {.tasks = length_ == 0 ? 0 : rows_,
            .batch = 64,
            .cycles = 30 * static_cast<double>(rows_ * length_),
            .scratch_bytes = round_up(2 * length_ * int64_t{sizeof(Entry)}, cache_line)};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    for (int64_t row = first; row < last; ++row) {
      const T* keys = static_cast<const T*>(buffers[keys_]) + row * length_;
      auto* entries = part_at<Entry>(scratch, 0);
      for (int64_t i = 0; i < length_; ++i) entries[i] = {ordered_bits(keys[i]) ^ flip_, i};
      if (length_ < shortest_radix_row) {
        std::ranges::sort(entries, entries + length_, {},
                          [](const Entry& entry) { return std::pair(entry.key, entry.position); });
      } else {
        entries = radix_sort(entries, entries + length_, length_);
      }
      std::ranges::transform(entries, entries + length_,
                             static_cast<int64_t*>(buffers[output_]) + row * length_, &Entry::position);
    }
  }

 private:
  uint64_t flip_;
  int64_t rows_;
  int64_t length_;
  int keys_;
  int output_;
};

}  // namespace

StepMaker compile_kernel(const SortKernel& kernel, const std::vector<Argument>& arguments) {
  return [=](auto symbols, int /*threads*/) -> std::unique_ptr<Step> {
    switch (arguments[kernel.keys].dtype) {
      case DType::Float32: return std::make_unique<SortStep<float>>(kernel, arguments, symbols);
      case DType::Float64: return std::make_unique<SortStep<double>>(kernel, arguments, symbols);
      default: return std::make_unique<SortStep<int64_t>>(kernel, arguments, symbols);
    }
  };
}

}  // namespace roost::cpu
