#include "backends/cuda/candidates.h"

#include <cmath>

#include "backends/codegen/index_code.h"
#include "backends/codegen/loop_code.h"
#include "backends/cuda/attention.h"
#include "backends/cuda/hopper_product.h"
#include "backends/cuda/library_product.h"
#include "target/plan.h"

namespace roost::cuda {

BuildContext make_build_context(const DeviceDescription& description, std::span<const FactorPtr> symbols) {
  BuildContext context{description.device.index(),
                       std::stoi(description.architecture.substr(3)),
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

std::vector<Candidate> make_candidates(const Kernel& kernel, const BuildContext& context) {
  CandidateBuilder builder(kernel, context);
  if (const auto* attention = std::get_if<AttentionKernel>(&kernel.work))
    return attention_candidates(*attention, builder);
  if (const auto* product = std::get_if<ProductKernel>(&kernel.work)) {
    if (suits_hopper_product(*product, builder)) return hopper_product_candidates(*product, builder);
    add_library_product(*product, builder);
  } else {
    builder.add_loop(std::get<LoopKernel>(kernel.work));
  }
  return {std::move(builder).finish()};
}

CandidateBuilder::CandidateBuilder(const Kernel& kernel, const BuildContext& context)
    : context_(&context), arguments_(kernel.arguments) {
  for (const Argument& argument : arguments_)
    addresses_.push_back({argument.buffer, 0, moves_between_calls(argument.role)});
}

Address CandidateBuilder::address(const View& view) const {
  Address address = addresses_[view.argument];
  address.byte_offset = address.byte_offset + view.offset * element_bytes(dtype(view));
  return address;
}

bool CandidateBuilder::has_aligned_rows(const View& view) const {
  const auto is_aligned = [&](const Size& size) {
    return codegen::is_multiple(size, buffer_alignment / element_bytes(dtype(view)));
  };
  return view.strides.back() == 1 && is_aligned(view.offset) &&
         std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
}

View CandidateBuilder::add_scratch(DType dtype, const Shape& shape) {
  constexpr int64_t alignment = 256;
  const Size elements = element_count(shape);
  arguments_.push_back({Address::workspace, dtype, BufferRole::Temporary, elements});
  addresses_.push_back({Address::workspace, candidate_.workspace_bytes, false});
  candidate_.workspace_bytes =
      candidate_.workspace_bytes + ceil_div(elements * element_bytes(dtype), alignment) * alignment;
  return {static_cast<int>(arguments_.size()) - 1, 0, shape, dense_strides(shape)};
}

View CandidateBuilder::add_dense_copy(const View& view) {
  View copy = add_scratch(dtype(view), view.shape);
  const Term load{.kind = Term::Kind::Load,
                  .type = arithmetic_type(dtype(view)),
                  .index = codegen::view_offset(view),
                  .argument = view.argument};
  add_loop({view.shape, {{load}, {{copy.argument, codegen::view_offset(copy), 0}}}});
  return copy;
}

void CandidateBuilder::add_loop(const LoopKernel& loop) {
  const codegen::LoopCode code = codegen::generate_loop(loop, arguments_, context_->optimal());
  if (code.blocks != 0) add_kernel(code.folds ? "rows" : "pointwise", code.source, code.blocks, code.threads);
}

void CandidateBuilder::add_kernel(const std::string& name, const std::string& source, const Size& blocks,
                                  int threads, int shared_bytes, std::vector<MatrixMap> maps) {
  candidate_.operations.emplace_back(KernelCall{
      Function::get("roost_" + name, source, shared_bytes, context_->architecture, context_->device), blocks,
      threads, addresses_, std::move(maps)});
}

}  // namespace roost::cuda
