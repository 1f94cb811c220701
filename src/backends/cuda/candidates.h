#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "backends/cuda/operation.h"
#include "backends/cuda/switches.h"

namespace roost::cuda {

/// What candidates are made for.
struct BuildContext {
  int device = 0;
  /// Compute capability, such as 90.
  int architecture = 0;
  int processors = 0;
  bool present = false;
  Switches switches;
  /// The symbols at the optimal shape, then at shapes spread over their ranges.
  std::vector<std::vector<int64_t>> shapes;
  /// The most scratch memory that a candidate should need.
  int64_t workspace_limit = INT64_MAX;
  /// Multiplies the number of candidates to time. Zero leaves the choice to the cost model.
  size_t search_width = 1;
  /// How many tilings of each product are timed.
  size_t product_breadth = 10;

  const std::vector<int64_t>& optimal() const { return shapes.front(); }
};

/// Such as 90.
int compute_capability(const DeviceDescription& description);
BuildContext make_build_context(const DeviceDescription& description, std::span<const FactorPtr> symbols);

/// The candidates for a kernel, the most promising at the optimal shape first. Those that can exceed the
/// workspace limit are left out, unless all can: then the least demanding one remains.
std::vector<Candidate> make_candidates(const Kernel& kernel, const BuildContext& context);

/// The configurations worth compiling: the `breadth` cheapest at the optimal shape if they can be timed, and
/// enough others to be near the cheapest at every shape.
template <class Config, class Cost>
std::vector<Config> shortlist(std::vector<Config> configs, size_t breadth, const BuildContext& context,
                              Cost cost) {
  std::ranges::stable_sort(configs, {},
                           [&](const Config& config) { return cost(config, context.optimal()); });
  breadth = std::max<size_t>(breadth * context.search_width, 1);
  std::vector<Config> chosen(configs.begin(), configs.begin() + std::min(breadth, configs.size()));
  for (const std::vector<int64_t>& shape : context.shapes) {
    const auto cost_here = [&](const Config& config) { return cost(config, shape); };
    const Config best = std::ranges::min(configs, {}, cost_here);
    if (cost_here(best) * 1.1 < cost_here(std::ranges::min(chosen, {}, cost_here))) chosen.push_back(best);
  }
  return chosen;
}

/// Collects a candidate's operations.
class CandidateBuilder final : public codegen::Staging {
 public:
  CandidateBuilder(const Kernel& kernel, const BuildContext& context) : Staging(kernel), context_(&context) {}

  const BuildContext& context() const { return *context_; }
  /// Whether the view's rows are contiguous and each starts on a 16-byte boundary.
  bool has_aligned_rows(const View& view) const;

  void add_loop(const LoopKernel& loop) override;
  void add_routine(const codegen::Routine& routine) override;
  /// `source` defines KERNEL_NAME, which takes the maps and `arguments()`.
  void add_kernel(const std::string& name, const std::string& source, const Size& blocks, int threads,
                  int shared_bytes = 0, std::vector<MatrixMap> maps = {});
  /// Sets KernelCall::counted_rows of the kernel just added.
  void count_rows(const Size& rows) {
    std::get<KernelCall>(candidate_.operations.back()).counted_rows = rows;
  }
  void add_library_call(LibraryCall call) { candidate_.operations.emplace_back(std::move(call)); }
  Candidate finish() &&;

 private:
  const BuildContext* context_;
  Candidate candidate_;
};

}  // namespace roost::cuda
