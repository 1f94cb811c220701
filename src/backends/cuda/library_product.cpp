#include "backends/cuda/library_product.h"

#include "backends/codegen/index_code.h"
#include "backends/cuda/cublas.h"
#include "backends/cuda/epilogue.h"

namespace roost::cuda {
namespace {

struct Operand {
  Address address;
  bool column_major = false;
  Size leading_stride;
  Size batch_stride;

  MatrixLayout layout(std::span<const int64_t> symbols) const {
    return {column_major, leading_stride.evaluate(symbols), batch_stride.evaluate(symbols)};
  }
};

/// The view as cuBLASLt takes it, if it can.
std::optional<Operand> as_operand(const View& view, const Address& address) {
  const size_t batch_rank = view.shape.size() - 2;
  std::optional<Size> batch_stride;
  Size matrices = 1;
  for (size_t axis = batch_rank; axis-- > 0;) {
    if (view.shape[axis].upper_bound() <= 1) continue;
    if (!batch_stride) batch_stride = view.strides[axis];
    if (view.strides[axis] != *batch_stride * matrices || batch_stride->lower_bound() < 0)
      return std::nullopt;
    matrices = matrices * view.shape[axis];
  }
  for (const bool column_major : {false, true}) {
    const size_t inner = batch_rank + (column_major ? 0 : 1);
    const size_t outer = batch_rank + (column_major ? 1 : 0);
    const Size leading = view.shape[outer].upper_bound() <= 1 ? view.shape[inner] : view.strides[outer];
    if ((view.strides[inner] == 1 || view.shape[inner].upper_bound() <= 1) &&
        provably_le(view.shape[inner], leading)) {
      return Operand{address, column_major, leading, batch_stride.value_or(0)};
    }
  }
  return std::nullopt;
}

Operand prepare_operand(const View& view, CandidateBuilder& builder) {
  const Address address = builder.address(view);
  if (const auto operand = as_operand(view, address); operand && !address.moves_between_calls)
    return *operand;
  const View copy = builder.add_dense_copy(view);
  const Size& columns = copy.shape.back();
  return {builder.address(copy), false, columns,
          copy.shape.size() > 2 ? columns * copy.shape[copy.shape.size() - 2] : 0};
}

/// Panels of width 1 are the columns of the matrix.
View right_matrix(const ProductKernel& product) {
  const View& b = product.b;
  return product.attributes.panels
             ? View{b.argument, b.offset, {b.shape[1], b.shape[0]}, {b.strides[1], b.strides[0]}}
             : b;
}

}  // namespace

void add_library_product(const ProductKernel& product, CandidateBuilder& builder) {
  const Shape& extents = product.extents;
  const DType dtype = builder.dtype(product.a);
  // One spare alignment's worth, since the workspace itself is aligned less strictly than cuBLASLt asks.
  constexpr uintptr_t alignment = 256;
  const Address workspace =
      builder.address(builder.add_scratch(DType::UInt8, {cublas_workspace_bytes + int64_t{alignment}}));
  const Operand a = prepare_operand(product.a, builder);
  const Operand b = prepare_operand(right_matrix(product), builder);

  const View destination{product.epilogue.stores[0].argument, 0, extents, dense_strides(extents)};
  const bool only_stores = !product.bias && product.epilogue.terms.size() == 1 &&
                           builder.dtype(destination) == product.attributes.result;
  const DType sum_type = only_stores && product.attributes.result == dtype ? dtype : arithmetic_type(dtype);
  const bool is_direct = only_stores && sum_type == builder.dtype(destination) &&
                         !builder.address(destination).moves_between_calls;
  const View sums = is_direct ? destination : builder.add_scratch(sum_type, extents);

  const Shape sizes{element_count(std::span(extents).first(extents.size() - 2)), extents[extents.size() - 2],
                    extents.back(), product.a.shape.back()};
  builder.add_library_call([=, result = builder.address(sums), device = builder.context().device,
                            tf32 = product.attributes.tf32](const Frame& frame, CUstream stream) {
    const Extents n = evaluate(sizes, frame.symbols);
    auto* scratch = static_cast<char*>(workspace.in(frame));
    cublas_matmul({device, dtype, sum_type, tf32, n[0], n[1], n[2], n[3], a.layout(frame.symbols),
                   b.layout(frame.symbols)},
                  a.address.in(frame), b.address.in(frame), result.in(frame),
                  scratch + (-reinterpret_cast<uintptr_t>(scratch) % alignment), stream);
  });
  if (is_direct) return;
  const Term sum{.kind = Term::Kind::Load,
                 .type = arithmetic_type(dtype),
                 .index = codegen::view_offset(sums),
                 .argument = sums.argument};
  builder.add_loop({extents, epilogue_with_bias(product, builder.arguments(), sum)});
}

}  // namespace roost::cuda
