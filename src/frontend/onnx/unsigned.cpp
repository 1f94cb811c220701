#include "frontend/onnx/unsigned.h"

#include <cstdint>

#include "core/fail.h"

namespace roost::onnx {
namespace {

Term integer(const Term& like, int64_t value) {
  return like.with(like.builder().constant(value, DType::Int64));
}

Term flip_top_bit(const Term& bits) { return bits.map(MapOp::Xor, integer(bits, INT64_MIN)); }
Term halve(const Term& bits) { return bits.map(MapOp::ShiftRight, 1) & integer(bits, INT64_MAX); }

Term divide(const Term& a, const Term& b) {
  // Twice the quotient of half the dividend is short by at most one.
  const Term estimate = where(b < 0, a.like(0), halve(a) / b * 2);
  const Term is_short = (b != 0) & (flip_top_bit(b) <= flip_top_bit(a - estimate * b));
  return estimate + is_short.to(DType::Int64);
}

Term combine_bits(MapOp op, const Term& a, const Term& b) {
  switch (op) {
    case MapOp::Div: return divide(a, b);
    case MapOp::Rem: return where(b == 0, b, a - divide(a, b) * b);
    case MapOp::ShiftRight: return where(b == 0, a, halve(a).map(op, b - 1));
    case MapOp::Lt:
    case MapOp::Le: return flip_top_bit(a).map(op, flip_top_bit(b));
    case MapOp::Min:
    case MapOp::Max: return flip_top_bit(flip_top_bit(a).map(op, flip_top_bit(b)));
    default: return a.map(op, b);
  }
}

}  // namespace

Term as_signed(const Term& x) {
  return x->dtype() == DType::UInt64 ? x.with(x.builder().bitcast(x, DType::Int64)) : x;
}

Term from_signed(const Term& x, DType dtype) {
  return dtype == DType::UInt64 ? x.with(x.builder().bitcast(x, dtype)) : x;
}

Term as_ordered(const Term& x) { return x->dtype() == DType::UInt64 ? flip_top_bit(as_signed(x)) : x; }

Term from_ordered(const Term& x, DType dtype) {
  return dtype == DType::UInt64 ? from_signed(flip_top_bit(x), dtype) : x;
}

Term combine(MapOp op, const Term& a, const Term& b) {
  if (a->dtype() != b->dtype()) {
    fail<FormatError>("expected operands of one dtype, found {} and {}", to_string(a->dtype()),
                      to_string(b->dtype()));
  }
  if (a->dtype() != DType::UInt64) return a.map(op, b);
  const Term result = combine_bits(op, as_signed(a), as_signed(b));
  return result->dtype() == DType::Bool ? result : from_signed(result, DType::UInt64);
}

Term unsigned_to_float(const Term& x, DType dtype) {
  const Term bits = as_signed(x);
  const DType wide = arithmetic_type(dtype);
  // The bit that halving drops still has to break ties.
  return where(bits < 0, (halve(bits) | (bits & bits.like(1))).to(wide) * 2, bits.to(wide)).to(dtype);
}

Term float_to_unsigned(const Term& x) {
  const Term wide = x.widened();
  return from_signed(where(wide < 0x1p63, wide, wide - 0x1p64).to(DType::Int64), DType::UInt64);
}

}  // namespace roost::onnx
