#include "backends/cuda/library_product.h"

#include "backends/codegen/library_product.h"
#include "backends/cuda/cublas.h"

namespace roost::cuda {

void add_library_product(const ProductKernel& product, CandidateBuilder& builder) {
  // One spare alignment's worth, since the workspace itself is aligned less strictly than cuBLASLt asks.
  constexpr uintptr_t alignment = 256;
  const Address workspace =
      builder.address(builder.add_scratch(DType::UInt8, {cublas_workspace_bytes + int64_t{alignment}}));
  const auto add_call = [&](const codegen::LibraryProduct& call) {
    builder.add_library_call([=, device = builder.context().device, tf32 = product.attributes.tf32](
                                 const Frame& frame, CUstream stream) {
      const Extents n = evaluate(call.sizes, frame.symbols);
      auto* scratch = static_cast<char*>(workspace.in(frame));
      cublas_matmul({device, call.operand_type, call.sum_type, tf32, n[0], n[1], n[2], n[3],
                     call.a.layout(frame.symbols), call.b.layout(frame.symbols)},
                    call.a.address.in(frame), call.b.address.in(frame), call.sums.in(frame),
                    scratch + (-reinterpret_cast<uintptr_t>(scratch) % alignment), stream);
    });
  };
  codegen::stage_library_product(product, {.multiplies_halves = true}, builder, add_call);
}

}  // namespace roost::cuda
