#include "backends/cuda/candidates.h"

#include <cmath>

#include "backends/codegen/index_code.h"
#include "backends/codegen/loop_code.h"
#include "backends/codegen/ordering.h"
#include "backends/cuda/attention.h"
#include "backends/cuda/convolution.h"
#include "backends/cuda/hopper_product.h"
#include "backends/cuda/library_product.h"
#include "target/plan.h"

namespace roost::cuda {

int compute_capability(const DeviceDescription& description) {
  return std::stoi(description.architecture.substr(3));
}

BuildContext make_build_context(const DeviceDescription& description, std::span<const FactorPtr> symbols) {
  BuildContext context{description.device.index(),
                       compute_capability(description),
                       description.processors,
                       description.present,
                       read_switches(),
                       {optimal_symbols(symbols)}};
  // Past this, a larger size does not call for another kernel.
  constexpr double largest_distinct = 1 << 14;
  constexpr int steps = 10;
  for (int step = 0; step <= steps && !symbols.empty(); ++step) {
    std::vector<int64_t>& shape = context.shapes.emplace_back();
    for (const FactorPtr& symbol : symbols) {
      const double low = std::max(1.0, static_cast<double>(symbol->range.min));
      const double high = std::max(low, std::min(largest_distinct, static_cast<double>(symbol->range.max)));
      shape.push_back(std::llround(low * std::pow(high / low, static_cast<double>(step) / steps)));
    }
  }
  return context;
}

namespace {

std::vector<Candidate> all_candidates(const Kernel& kernel, const BuildContext& context) {
  CandidateBuilder builder(kernel, context);
  if (const auto* attention = std::get_if<AttentionKernel>(&kernel.work))
    return attention_candidates(*attention, builder);
  if (const auto* product = std::get_if<ProductKernel>(&kernel.work)) {
    if (product->convolution && product->convolution->groups > 1) {
      add_depthwise(*product, builder);
    } else if (product->convolution || suits_hopper_product(*product, builder)) {
      return hopper_product_candidates(*product, builder);
    } else {
      add_library_product(*product, builder);
    }
  } else if (const auto* sort = std::get_if<SortKernel>(&kernel.work)) {
    codegen::stage_sort(*sort, builder);
  } else if (const auto* scatter = std::get_if<ScatterKernel>(&kernel.work)) {
    codegen::stage_scatter(*scatter, builder);
  } else {
    builder.add_loop(std::get<LoopKernel>(kernel.work));
  }
  return {std::move(builder).finish()};
}

}  // namespace

std::vector<Candidate> make_candidates(const Kernel& kernel, const BuildContext& context) {
  std::vector<Candidate> candidates = all_candidates(kernel, context);
  const auto demand = [](const Candidate& candidate) { return candidate.workspace_bytes.upper_bound(); };
  const int64_t limit =
      std::max(context.workspace_limit, demand(*std::ranges::min_element(candidates, {}, demand)));
  std::erase_if(candidates, [&](const Candidate& candidate) { return demand(candidate) > limit; });
  return candidates;
}

bool CandidateBuilder::has_aligned_rows(const View& view) const {
  const auto is_aligned = [&](const Size& size) {
    return codegen::is_multiple(size, buffer_alignment / element_bytes(dtype(view)));
  };
  return view.strides.back() == 1 && is_aligned(view.offset) &&
         std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
}

void CandidateBuilder::add_loop(const LoopKernel& loop) {
  const codegen::LoopCode code = codegen::generate_loop(loop, arguments(), context_->optimal());
  if (code.blocks != 0) add_kernel(code.folds ? "rows" : "pointwise", code.source, code.blocks, code.threads);
}

void CandidateBuilder::add_routine(const codegen::Routine& routine) {
  const codegen::LoopCode code = codegen::generate_routine(routine, arguments(), context_->optimal().size());
  if (code.blocks == 0) return;
  add_kernel(routine.name, code.source, code.blocks, code.threads);
  auto& pointers = std::get<KernelCall>(candidate_.operations.back()).pointers;
  pointers.clear();
  for (const int argument : routine.arguments) pointers.push_back(addresses()[argument]);
}

void CandidateBuilder::add_kernel(const std::string& name, const std::string& source, const Size& blocks,
                                  int threads, int shared_bytes, std::vector<MatrixMap> maps) {
  candidate_.operations.emplace_back(KernelCall{
      Function::get("roost_" + name, source, shared_bytes, context_->architecture, context_->device), blocks,
      threads, addresses(), std::move(maps)});
}

Candidate CandidateBuilder::finish() && {
  candidate_.workspace_bytes = workspace_bytes();
  return std::move(candidate_);
}

}  // namespace roost::cuda
