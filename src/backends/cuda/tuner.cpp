#include "backends/cuda/tuner.h"

#include <fmt/core.h>

#include <chrono>
#include <cmath>
#include <limits>

#include "backends/cuda/chain.h"
#include "backends/cuda/driver.h"
#include "core/elements.h"

namespace roost::cuda {
namespace {

using Clock = std::chrono::steady_clock;
using Choices = std::vector<size_t>;

class Tuner {
 public:
  Tuner(const Selection& selection, const BuildContext& context, const Frame& frame)
      : selection_(selection),
        context_(context),
        frame_(frame),
        scope_(context.device),
        stream_(make_stream(context.device)),
        start_(make_event(context.device, CU_EVENT_DEFAULT)),
        end_(make_event(context.device, CU_EVENT_DEFAULT)),
        deadline_(Clock::now() + std::chrono::milliseconds(context.switches.wide_search ? 30'000 : 1'500)),
        best_(selection.preferred) {}

  Choices run() && {
    // The second round revisits early choices, now that their neighbours have changed.
    for (int round = 0; round < 2; ++round) {
      for (size_t family = 0; family < best_.size(); ++family) tune_family(family);
    }
    return std::move(best_);
  }

 private:
  void tune_family(size_t family) {
    const std::vector<Candidate>& candidates = selection_.entries()[selection_.families()[family]].candidates;
    if (candidates.size() == 1 || Clock::now() > deadline_) return;
    // Timed afresh for each family, because the clocks drift as the chip warms.
    double best_time = time(best_);
    const size_t incumbent = best_[family];
    const double incumbent_time = best_time;
    for (size_t index = 0; index < candidates.size() && Clock::now() < deadline_; ++index) {
      Choices trial = best_;
      trial[family] = index;
      const double trial_time = index == incumbent ? incumbent_time : time(trial, best_time);
      const bool wins = trial_time < best_time * 0.998 && agrees(trial, family);
      if (context_.switches.log) {
        fmt::print(stderr, "roost: family {} {} estimate {:.2f} us, chain {:.1f} us{}\n", family,
                   describe(candidates[index], &Function::name), candidates[index].cost(frame_.symbols),
                   trial_time, wins ? " *" : "");
      }
      if (wins) std::tie(best_, best_time) = std::pair{trial, trial_time};
    }
  }

  /// The least of several runs, in microseconds. Stops early if the chain is clearly slower than `rival`.
  double time(const Choices& choices, double rival = std::numeric_limits<double>::infinity()) const {
    Chain chain(selection_.operations(choices), context_);
    const auto enqueue = [&] { chain.run(frame_, {stream_.get()}); };
    enqueue();
    double least = std::numeric_limits<double>::infinity();
    double total = 0;
    for (int run = 0; run < 8 && (run < 2 || (total < 5000 && least < rival * 1.03)); ++run) {
      // The run ahead keeps the GPU busy, so that the host's launch time is not measured.
      if (run == 0 || least < 100) enqueue();
      check(driver().cuEventRecord(start_.get(), stream_.get()), "record an event");
      enqueue();
      check(driver().cuEventRecord(end_.get(), stream_.get()), "record an event");
      check(driver().cuEventSynchronize(end_.get()), "run a candidate kernel");
      float milliseconds = 0;
      check(driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "read a timer");
      least = std::min(least, milliseconds * 1e3);
      total += milliseconds * 1e3;
    }
    return least;
  }

  /// The start and the end of what the family's first kernel writes.
  std::vector<double> sample_result(const Choices& choices, size_t family) const {
    const size_t first = selection_.families()[family];
    const Argument& result = selection_.entries()[first].result;
    const int64_t width = element_bytes(result.dtype);
    const int64_t bytes = result.elements.evaluate(frame_.symbols) * width;
    const int64_t part = std::min<int64_t>(bytes, 1 << 16);
    Chain(selection_.operations(choices, first + 1), context_).run(frame_, {stream_.get()});
    std::vector<char> raw(2 * part);
    for (const int64_t half : {0, 1}) {
      const CUdeviceptr from = device_pointer(frame_.buffers[result.buffer]) + half * (bytes - part);
      check(driver().cuMemcpyAsync(device_pointer(raw.data() + half * part), from, part, stream_.get()),
            "copy to the host");
    }
    check(driver().cuStreamSynchronize(stream_.get()), "run a candidate kernel");
    std::vector<double> values;
    for (int64_t offset = 0; offset < 2 * part; offset += width)
      values.push_back(scalar_as<double>(load_element(raw.data() + offset, result.dtype)));
    return values;
  }

  /// Whether the trial computes what the best so far does, up to the order of its sums.
  bool agrees(const Choices& trial, size_t family) const {
    const std::vector<double> expected = sample_result(best_, family);
    const std::vector<double> found = sample_result(trial, family);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i]) && !std::isfinite(found[i])) continue;
      error += (found[i] - expected[i]) * (found[i] - expected[i]);
      norm += expected[i] * expected[i];
    }
    const bool agree = error <= 1e-4 * norm;
    if (!agree && context_.switches.log)
      fmt::print(stderr, "roost: the next candidate disagrees by {:.2g}\n", std::sqrt(error / norm));
    return agree;
  }

  const Selection& selection_;
  const BuildContext& context_;
  const Frame& frame_;
  DeviceScope scope_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> start_;
  std::shared_ptr<CUevent_st> end_;
  Clock::time_point deadline_;
  Choices best_;
};

}  // namespace

std::vector<size_t> tune(const Selection& selection, const BuildContext& context, const Frame& frame) {
  return Tuner(selection, context, frame).run();
}

}  // namespace roost::cuda
