#include "backends/cuda/library_product.h"

#include "backends/codegen/library_product.h"
#include "backends/cuda/cublas.h"

namespace roost::cuda {

void add_library_product(const ProductKernel& product, CandidateBuilder& builder) {
  const auto add_call = [&](const codegen::LibraryProduct& call) {
    // One spare alignment's worth, since the workspace itself is aligned less strictly than cuBLASLt asks.
    constexpr int64_t alignment = 256;
    const int64_t limit = builder.context().workspace_limit;
    const int64_t spare = limit == INT64_MAX ? limit : limit - builder.workspace_bytes().upper_bound();
    const int64_t offered =
        std::clamp<int64_t>(spare / alignment - 1, 0, cublas_workspace_bytes / alignment) * alignment;
    const Address workspace =
        builder.address(builder.add_scratch(DType::UInt8, {offered > 0 ? offered + alignment : 0}));
    builder.add_library_call([=, device = builder.context().device, tf32 = product.attributes.tf32](
                                 const Frame& frame, CUstream stream) {
      const Extents n = evaluate(call.sizes, frame.symbols);
      auto* scratch = static_cast<char*>(workspace.in(frame));
      cublas_matmul({device, call.operand_type, call.sum_type, tf32, n[0], n[1], n[2], n[3],
                     call.a.layout(frame.symbols), call.b.layout(frame.symbols), offered},
                    call.a.address.in(frame), call.b.address.in(frame), call.sums.in(frame),
                    offered > 0 ? scratch + (-reinterpret_cast<uintptr_t>(scratch) % alignment) : nullptr,
                    stream);
    });
  };
  codegen::stage_library_product(product, {.multiplies_halves = true}, builder, add_call);
}

}  // namespace roost::cuda
