#include "frontend/term.h"

namespace roost::frontend {
namespace {

/// Where the truncated quotient lies above the floored one.
Term rounds_up(const Term& remainder, const Term& divisor) {
  return (remainder != 0) & ((remainder < 0) != (divisor < 0));
}

}  // namespace

Term Term::like(double number) const {
  const DType dtype = value_->dtype();
  return with(builder_->constant(is_float(dtype) ? Scalar(number) : convert(number, dtype), dtype));
}

Term Term::to(DType dtype) const { return with(builder_->cast(value_, dtype)); }
Term Term::widened() const { return to(arithmetic_type(value_->dtype())); }
Term Term::map(MapOp op) const { return with(builder_->map(op, {value_})); }
Term Term::map(MapOp op, const Term& other) const { return with(builder_->map(op, {value_, other.value_})); }

Term where(const Term& condition, const Term& chosen, const Term& otherwise) {
  return chosen.with(chosen.builder().map(MapOp::Where, {condition, chosen, otherwise}));
}

Term clamp(const Term& x, double low, double high) { return x.map(MapOp::Max, low).map(MapOp::Min, high); }

Term floor_divide(const Term& a, const Term& b) {
  const Term remainder = a.map(MapOp::Rem, b);
  const Term excess = rounds_up(remainder, b).to(a->dtype());
  if (!is_float(a->dtype())) return a / b - excess;
  // floor(a / b) is one too high where the quotient rounds up to a whole number.
  return where(b == 0, a / b, ((a - remainder) / b - excess).map(MapOp::Round));
}

Term floor_remainder(const Term& a, const Term& b) {
  const Term remainder = a.map(MapOp::Rem, b);
  return where(rounds_up(remainder, b), remainder + b, remainder);
}

Term sign(const Term& x) { return (x > 0).to(x->dtype()) - (x < 0).to(x->dtype()); }

Term softplus(const Term& x) {
  return x.map(MapOp::Max, 0) + (-x.map(MapOp::Abs)).map(MapOp::Exp).map(MapOp::Log1p);
}

}  // namespace roost::frontend
