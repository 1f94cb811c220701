#include "backends/cuda/tuner.h"

#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include "backends/cuda/chain.h"
#include "backends/cuda/driver.h"
#include "core/elements.h"
#include "core/fail.h"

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
    const size_t incumbent = best_[family];
    std::unique_ptr<Chain> champion = ready_chain(best_);
    for (size_t index = 0; index < candidates.size() && Clock::now() < deadline_; ++index) {
      if (index == incumbent) continue;
      Choices trial = best_;
      trial[family] = index;
      if (context_.switches.strict && !agrees(trial, family)) {
        fail<DeviceError>("{} disagrees with {}", describe(candidates[index], &Function::name),
                          describe(candidates[best_[family]], &Function::name));
      }
      std::unique_ptr<Chain> challenger = ready_chain(trial);
      const double ratio = compare(*challenger, *champion);
      const bool wins = ratio < 0.998 && agrees(trial, family);
      if (context_.switches.log) {
        fmt::print(stderr,
                   "roost: family {}: {} (estimate {:.2f} us) makes the chain {:.4f} times as long as {}{}\n",
                   family, describe(candidates[index], &Function::name),
                   candidates[index].cost(frame_.symbols), ratio,
                   describe(candidates[best_[family]], &Function::name), wins ? ", and wins" : "");
      }
      if (!wins) continue;
      best_ = trial;
      champion = std::move(challenger);
    }
  }

  /// A chain that has captured its graph.
  std::unique_ptr<Chain> ready_chain(const Choices& choices) const {
    auto chain = std::make_unique<Chain>(selection_.operations(choices), context_);
    for (int run = 0; run < 2; ++run) milliseconds(*chain);
    return chain;
  }

  /// The median ratio of their times. They run in turns, because the clock drifts with the chip's power draw.
  double compare(Chain& challenger, Chain& champion) const {
    std::vector<double> ratios;
    for (double spent = 0; ratios.size() < 3 || (ratios.size() < 9 && spent < 4);) {
      const double challenger_time = milliseconds(challenger);
      ratios.push_back(challenger_time / milliseconds(champion));
      spent += challenger_time;
      if (ratios.size() == 2 && std::ranges::min(ratios) > 1.02) break;
    }
    std::ranges::sort(ratios);
    return ratios[ratios.size() / 2];
  }

  double milliseconds(Chain& chain) const {
    check(driver().cuEventRecord(start_.get(), stream_.get()), "record an event");
    chain.run(frame_, {stream_.get()});
    check(driver().cuEventRecord(end_.get(), stream_.get()), "record an event");
    check(driver().cuEventSynchronize(end_.get()), "run a candidate kernel");
    float elapsed = 0;
    check(driver().cuEventElapsedTime(&elapsed, start_.get(), end_.get()), "read a timer");
    return elapsed;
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
    return error <= 1e-4 * norm;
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
