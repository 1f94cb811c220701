#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// Whether the Cast `x` keeps every value that its operand can have.
bool loses_nothing(Value x) {
  if (is_widening(*x)) return true;
  const auto iota = as_iota(x->inputs[0]);
  return iota && x->dtype() == DType::Int32 && provably_at_least(*iota, INT32_MIN) &&
         provably_at_most(*iota, INT32_MAX);
}

}  // namespace

Value simplify_cast(Simplifier& make, Value x, DType dtype) {
  if (x->is(MapOp::Cast) && loses_nothing(x)) {
    const Value source = x->inputs[0];
    // An integer that does not fit wraps, but a float that does not fit does not.
    const bool would_wrap = is_integer(source->dtype()) && is_float(x->dtype()) && is_integer(dtype) &&
                            !converts_exactly(source->dtype(), dtype);
    if (!would_wrap) return make.cast(source, dtype);
  }
  if (is_view(*x) && element_bytes(dtype) < element_bytes(x->dtype())) {
    return make.add(x->op, {make.cast(x->inputs[0], dtype)});
  }
  return nullptr;
}

}  // namespace roost
