#include "backends/cpu/executable.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "backends/cpu/step.h"
#include "backends/cpu/threads.h"

namespace roost::cpu {
namespace {

/// Less work than this is done before a sleeping thread could be woken to help.
constexpr double cycles_worth_threads = 300'000;
/// Less than this is not worth moving to another processor's cache.
constexpr double cycles_worth_sharing = 4'000;
/// A few microseconds, after which a waiting thread lets others have its processor.
constexpr int64_t spins_before_yielding = 8'192;

/// Threads are woken once for a whole segment. Each has a share of every step's tasks and then helps with
/// the others' shares. A step waits for the tasks before it and not for threads, so one that is late or
/// descheduled holds up no more than the tasks that it has claimed.
class CpuLauncher : public Launcher {
 public:
  CpuLauncher(const std::vector<StepMaker>& kernels, std::span<const int64_t> symbols, int threads) {
    double cycles = 0;
    int64_t tasks = 0;
    for (const StepMaker& make_step : kernels) {
      std::unique_ptr<Step> step = make_step(symbols, threads);
      const Step::Demand demand = step->demand();
      if (demand.tasks == 0) continue;
      const auto shares =
          static_cast<int>(std::clamp<double>(demand.cycles / cycles_worth_sharing, 1,
                                              static_cast<double>(std::min<int64_t>(threads, demand.tasks))));
      stages_.push_back({std::move(step), tasks, demand.tasks, demand.batch, shares});
      tasks += demand.tasks;
      if (shares > 1) cycles += demand.cycles;
      scratch_bytes_ = std::max(scratch_bytes_, demand.scratch_bytes);
    }
    if (cycles >= cycles_worth_threads) cursors_ = std::vector<Counter>(threads);
  }

  int64_t kernel_count() const { return std::ssize(stages_); }
  int64_t workspace_bytes() const { return scratch_bytes_ * std::max<int64_t>(std::ssize(cursors_), 1); }

  void run(const Frame& frame, Stream /*stream*/) override {
    if (cursors_.empty()) {
      for (const Stage& stage : stages_) {
        stage.step->run(frame.buffers.data(), static_cast<std::byte*>(frame.workspace), 0, stage.tasks);
      }
      return;
    }
    for (Counter& cursor : cursors_) cursor.value = 0;
    finished_.value = 0;
    run_on_threads(static_cast<int>(cursors_.size()), [&](int worker) { work(frame, worker); });
  }

 private:
  struct Stage {
    std::unique_ptr<Step> step;
    /// Tasks are numbered through the whole segment.
    int64_t first_task;
    int64_t tasks;
    int64_t batch;
    int shares;
  };

  struct alignas(cache_line) Counter {
    std::atomic<int64_t> value = 0;
  };

  void work(const Frame& frame, int worker) {
    std::byte* scratch = static_cast<std::byte*>(frame.workspace) + worker * scratch_bytes_;
    for (const Stage& stage : stages_) {
      for (int64_t spins = 0; finished_.value.load(std::memory_order_acquire) < stage.first_task; ++spins) {
        if (spins > spins_before_yielding) std::this_thread::yield();
      }
      for (int i = 0; i < stage.shares; ++i) run_share(stage, (worker + i) % stage.shares, frame, scratch);
    }
  }

  void run_share(const Stage& stage, int share, const Frame& frame, std::byte* scratch) {
    const int64_t begin = stage.first_task + stage.tasks * share / stage.shares;
    const int64_t end = stage.first_task + stage.tasks * (share + 1) / stage.shares;
    std::atomic<int64_t>& cursor = cursors_[share].value;
    for (int64_t seen = cursor.load(std::memory_order_relaxed); seen < end;) {
      const int64_t first = std::max(seen, begin);
      // Claims shrink toward the end of a share, so that the threads finish together.
      const int64_t count =
          stage.shares == 1 ? end - first : std::min(divide_up(end - first, 2), stage.batch);
      if (!cursor.compare_exchange_weak(seen, first + count, std::memory_order_relaxed)) continue;
      stage.step->run(frame.buffers.data(), scratch, first - stage.first_task,
                      first + count - stage.first_task);
      finished_.value.fetch_add(count, std::memory_order_release);
      seen = first + count;
    }
  }

  std::vector<Stage> stages_;
  int64_t scratch_bytes_ = 0;
  /// For each thread's share, the first task that nobody has claimed. Empty if the caller works alone.
  std::vector<Counter> cursors_;
  Counter finished_;
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const Segment& segment, int threads) : threads_(threads) {
    for (const Kernel& kernel : segment.kernels) {
      kernels_.push_back(
          std::visit([&](const auto& work) { return compile_kernel(work, kernel.arguments); }, kernel.work));
    }
  }

  int64_t kernel_count(std::span<const int64_t> symbols) const override {
    return CpuLauncher(kernels_, symbols, threads_).kernel_count();
  }
  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    return CpuLauncher(kernels_, symbols, threads_).workspace_bytes();
  }
  std::unique_ptr<Launcher> prepare(std::span<const int64_t> symbols) const override {
    return std::make_unique<CpuLauncher>(kernels_, symbols, threads_);
  }

 private:
  std::vector<StepMaker> kernels_;
  int threads_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(const Segment& segment, int threads) {
  return std::make_unique<CpuExecutable>(segment, threads);
}

}  // namespace roost::cpu
