#include "backends/codegen/library_product.h"

#include "backends/codegen/index_code.h"

namespace roost::codegen {
namespace {

/// The view as a BLAS library takes it, if it can.
std::optional<MatrixOperand> as_operand(const View& view, const Address& address) {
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
      return MatrixOperand{address, column_major, leading, batch_stride.value_or(0)};
    }
  }
  return std::nullopt;
}

/// Panels of width 1 are the columns of the matrix.
View right_matrix(const ProductKernel& product) {
  const View& b = product.b;
  return product.attributes.panels
             ? View{b.argument, b.offset, {b.shape[1], b.shape[0]}, {b.strides[1], b.strides[0]}}
             : b;
}

}  // namespace

void stage_library_product(const ProductKernel& product, LibraryAbilities abilities, Staging& staging,
                           const std::function<void(const LibraryProduct&)>& add_call) {
  const Shape& extents = product.extents;
  const DType wide = arithmetic_type(staging.dtype(product.a));
  const DType dtype = abilities.multiplies_halves ? staging.dtype(product.a) : wide;
  const auto is_usable_as = [&](const View& view, DType type) {
    return staging.dtype(view) == type &&
           (abilities.follows_caller || !staging.address(view).moves_between_calls);
  };
  const auto prepare = [&](const View& view) -> MatrixOperand {
    if (const auto operand = as_operand(view, staging.address(view)); operand && is_usable_as(view, dtype))
      return *operand;
    const View copy = staging.add_dense_copy(view, dtype);
    const Size& columns = copy.shape.back();
    return {staging.address(copy), false, columns,
            copy.shape.size() > 2 ? columns * copy.shape[copy.shape.size() - 2] : 0};
  };
  const MatrixOperand a = prepare(product.a);
  const MatrixOperand b = prepare(right_matrix(product));

  const View destination{product.epilogue.stores[0].argument, 0, extents, dense_strides(extents)};
  const bool only_stores = !product.bias && product.epilogue.terms.size() == 1 &&
                           staging.dtype(destination) == product.attributes.result;
  const DType sum_type = only_stores && product.attributes.result == dtype ? dtype : wide;
  const bool is_direct = only_stores && is_usable_as(destination, sum_type);
  const View sums = is_direct ? destination : staging.add_scratch(sum_type, extents);

  const Shape sizes{element_count(std::span(extents).first(extents.size() - 2)), extents[extents.size() - 2],
                    extents.back(), product.a.shape.back()};
  add_call({dtype, sum_type, sizes, a, b, staging.address(sums)});
  if (is_direct) return;
  const Term sum{
      .kind = Term::Kind::Load, .type = wide, .index = view_offset(sums), .argument = sums.argument};
  staging.add_loop({extents, epilogue_with_bias(product, staging.arguments(), sum)});
}

Formula epilogue_with_bias(const ProductKernel& product, const std::vector<Argument>& arguments,
                           const Term& sum) {
  using Kind = Term::Kind;
  Formula formula{{sum}, product.epilogue.stores};
  if (const auto& bias = product.bias) {
    const Size column = Size::index(static_cast<int>(product.extents.size()) - 1, product.extents.back());
    formula.terms.push_back({.kind = Kind::Load,
                             .type = arithmetic_type(arguments[bias->argument].dtype),
                             .index = bias->offset + column * bias->strides[0],
                             .argument = bias->argument});
    formula.terms.push_back({.kind = Kind::Map, .type = sum.type, .operands = {1}, .op = MapOp::Cast});
    formula.terms.push_back({.kind = Kind::Map, .type = sum.type, .operands = {0, 2}, .op = MapOp::Add});
  }
  const auto shift = static_cast<int>(formula.terms.size());
  for (Term term : product.epilogue.terms) {
    for (int& operand : term.operands) operand += shift;
    if (term.kind == Kind::Accumulator)
      term = {.kind = Kind::Map, .type = sum.type, .operands = {shift - 1}, .op = MapOp::Cast};
    formula.terms.push_back(std::move(term));
  }
  for (Store& store : formula.stores) store.term += shift;
  return formula;
}

}  // namespace roost::codegen
