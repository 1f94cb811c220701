#include "backends/cuda/epilogue.h"

namespace roost::cuda {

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

}  // namespace roost::cuda
