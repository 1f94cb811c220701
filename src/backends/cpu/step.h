#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "backends/cpu/simd/routines.h"
#include "target/kernel.h"

namespace roost::cpu {

constexpr int64_t cache_line = 64;

/// A kernel bound to one shape, as tasks that may run in any order and at the same time.
class Step {
 public:
  struct Demand {
    int64_t tasks = 0;
    /// The most tasks that gain from being run together.
    int64_t batch = 1;
    /// A rough count of processor cycles for all the tasks.
    double cycles = 0;
    /// For each thread, on a cache line's boundary.
    int64_t scratch_bytes = 0;
  };

  virtual ~Step() = default;
  virtual Demand demand() const = 0;
  /// Runs tasks [first, last). `buffers` are the frame's.
  virtual void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const = 0;
};

/// A compiled kernel. It makes the step for the given symbols and threads, which must not outlive it.
using StepMaker = std::function<std::unique_ptr<Step>(std::span<const int64_t> symbols, int threads)>;

StepMaker compile_kernel(const LoopKernel& kernel, const std::vector<Argument>& arguments);
StepMaker compile_kernel(const ProductKernel& kernel, const std::vector<Argument>& arguments);
StepMaker compile_kernel(const AttentionKernel& kernel, const std::vector<Argument>& arguments);
StepMaker compile_kernel(const SortKernel& kernel, const std::vector<Argument>& arguments);
StepMaker compile_kernel(const ScatterKernel& kernel, const std::vector<Argument>& arguments);

/// The size of the fewest nearly equal parts of `total` that are no larger than `limit`.
constexpr int64_t even_part(int64_t total, int64_t limit) {
  return total == 0 ? 1 : divide_up(total, divide_up(total, limit));
}

/// Divides a thread's scratch memory.
class ScratchLayout {
 public:
  /// The offset of a new part.
  int64_t reserve(int64_t bytes) {
    const int64_t offset = bytes_;
    // The extra line keeps parts whose size is a power of two from competing for the same cache sets.
    bytes_ += round_up(bytes, cache_line) + cache_line;
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

template <class T>
T* part_at(std::byte* scratch, int64_t offset) {
  return reinterpret_cast<T*>(scratch + offset);
}

}  // namespace roost::cpu
