#include "passes/schedule.h"

#include <algorithm>
#include <map>
#include <utility>

namespace roost {
namespace {

constexpr size_t search_width = 8;

/// Whether both could be parts of one segment.
bool can_join(const Step& first, const Step& second) {
  if (first.index() != second.index() || device_of(first) == nullptr) return false;
  const auto* calls = std::get_if<CallSegment>(&first);
  return *device_of(first) == *device_of(second) &&
         (calls == nullptr || calls->framework() == std::get<CallSegment>(second).framework());
}

void join(Step& segment, Step part) {
  if (auto* kernels = std::get_if<Segment>(&segment)) {
    kernels->kernels.push_back(std::move(std::get<Segment>(part).kernels[0]));
  } else {
    std::get<CallSegment>(segment).calls.push_back(std::move(std::get<CallSegment>(part).calls[0]));
  }
}

class Search {
 public:
  explicit Search(const std::vector<Task>& tasks) : prerequisites_(tasks.size()) {
    std::map<int, std::vector<size_t>> writers;
    std::vector<size_t> last_effect;
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Step& step = tasks[i].step;
      const auto* calls = std::get_if<CallSegment>(&step);
      if (calls != nullptr && !calls->calls[0].call.pure) prerequisites_[i] = std::exchange(last_effect, {i});
      const std::vector<std::vector<int>> accesses = list_accesses(step);
      for (const int buffer : accesses[0])
        std::ranges::copy(writers[buffer], std::back_inserter(prerequisites_[i]));
      for (const int buffer : tasks[i].written_buffers) writers[buffer].push_back(i);
      lanes_.push_back(lane_of(step));
    }
  }

  /// Each round adds one segment, with all that is ready for it, to each of the furthest orders so far.
  std::vector<size_t> run() const {
    std::vector<Progress> best{{{}, std::vector<bool>(lanes_.size())}};
    advance(best[0], transfers);
    while (best[0].order.size() < lanes_.size()) {
      std::vector<Progress> next;
      for (const Progress& progress : best) {
        for (int lane = 0; lane < std::ssize(lane_leaders_); ++lane) {
          Progress further = progress;
          advance(further, lane);
          advance(further, transfers);
          if (further.done != progress.done && std::ranges::count(next, further.done, &Progress::done) == 0)
            next.push_back(std::move(further));
        }
      }
      std::ranges::stable_sort(next, std::greater(), [](const Progress& one) { return one.order.size(); });
      next.resize(std::min(next.size(), search_width));
      best = std::move(next);
    }
    return best[0].order;
  }

 private:
  static constexpr int transfers = -1;

  struct Progress {
    std::vector<size_t> order;
    std::vector<bool> done;
  };

  /// Tasks that could share a segment share a lane.
  int lane_of(const Step& step) {
    if (device_of(step) == nullptr) return transfers;
    auto leader =
        std::ranges::find_if(lane_leaders_, [&](const Step* other) { return can_join(*other, step); });
    if (leader == lane_leaders_.end()) leader = lane_leaders_.insert(leader, &step);
    return static_cast<int>(leader - lane_leaders_.begin());
  }

  void advance(Progress& progress, int lane) const {
    const auto is_done = [&](size_t task) -> bool { return progress.done[task]; };
    for (size_t task = 0; task < lanes_.size(); ++task) {
      if (lanes_[task] != lane || is_done(task) || !std::ranges::all_of(prerequisites_[task], is_done))
        continue;
      progress.done[task] = true;
      progress.order.push_back(task);
    }
  }

  std::vector<std::vector<size_t>> prerequisites_;
  std::vector<int> lanes_;
  std::vector<const Step*> lane_leaders_;
};

}  // namespace

std::vector<Step> schedule(std::vector<Task> tasks) {
  std::vector<Step> steps;
  for (const size_t task : Search(tasks).run()) {
    Step& step = tasks[task].step;
    if (!steps.empty() && can_join(steps.back(), step)) {
      join(steps.back(), std::move(step));
    } else {
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

}  // namespace roost
