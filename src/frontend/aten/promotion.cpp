#include "frontend/aten/promotion.h"

#include <array>

namespace roost::aten {
namespace {

int kind(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType promote_types(DType a, DType b) {
  if (kind(a) != kind(b)) return kind(a) > kind(b) ? a : b;
  for (const DType wide : {a, b, DType::Int16, DType::Int32, DType::Int64, DType::Float32}) {
    if (kind(wide) == kind(a) && converts_exactly(a, wide) && converts_exactly(b, wide)) return wide;
  }
  return DType::Float64;
}

DType type_of_number(const Item& number) {
  if (number.as<bool>() || number.as<Truth>()) return DType::Bool;
  const DType held = number.as<Number>() ? number.as<Number>()->value->dtype()
                     : number.as<Size>() ? DType::Int64
                                         : DType::Float64;
  return is_float(held) ? DType::Float32 : held;
}

}  // namespace

DType promote(std::span<const Item> operands) {
  std::array by_priority{DType::Bool, DType::Bool, DType::Bool};
  for (const Item& operand : operands) {
    const Value* tensor = operand.as<Value>();
    DType& dtype = by_priority.at(!tensor ? 2 : (*tensor)->rank() == 0 ? 1 : 0);
    dtype = promote_types(dtype, tensor ? (*tensor)->dtype() : type_of_number(operand));
  }
  DType result = DType::Bool;
  for (const DType dtype : by_priority) {
    if (kind(dtype) > kind(result)) result = dtype;
  }
  return result;
}

}  // namespace roost::aten
