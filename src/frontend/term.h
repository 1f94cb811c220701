#pragma once

#include "roost/graph_builder.h"

namespace roost::frontend {

/// A value with its builder, so that pointwise arithmetic reads as a formula. Operands broadcast, tensors
/// have one dtype already, and a plain number takes the dtype of the tensor beside it.
class Term {
 public:
  Term(GraphBuilder& builder, Value value) : builder_(&builder), value_(value) {}

  operator Value() const { return value_; }  // NOLINT(google-explicit-constructor)
  Value operator->() const { return value_; }
  GraphBuilder& builder() const { return *builder_; }

  /// Another value of the same builder.
  Term with(Value value) const { return {*builder_, value}; }
  /// A constant of the same dtype.
  Term like(double number) const;
  Term to(DType dtype) const;
  /// In the dtype's arithmetic type.
  Term widened() const;

  Term map(MapOp op) const;
  Term map(MapOp op, const Term& other) const;
  Term map(MapOp op, double number) const { return map(op, like(number)); }

  Term operator-() const { return map(MapOp::Neg); }
  Term operator~() const { return map(MapOp::Not); }
  Term operator+(const auto& other) const { return map(MapOp::Add, other); }
  Term operator-(const auto& other) const { return map(MapOp::Sub, other); }
  Term operator*(const auto& other) const { return map(MapOp::Mul, other); }
  Term operator/(const auto& other) const { return map(MapOp::Div, other); }
  Term operator&(const Term& other) const { return map(MapOp::And, other); }
  Term operator|(const Term& other) const { return map(MapOp::Or, other); }
  Term operator==(const Term& other) const { return map(MapOp::Eq, other); }
  Term operator!=(const Term& other) const { return map(MapOp::Ne, other); }
  Term operator==(double number) const { return map(MapOp::Eq, number); }
  Term operator!=(double number) const { return map(MapOp::Ne, number); }
  Term operator<(const auto& other) const { return map(MapOp::Lt, other); }
  Term operator<=(const auto& other) const { return map(MapOp::Le, other); }
  Term operator>(const Term& other) const { return other < *this; }
  Term operator>(double number) const { return like(number) < *this; }

 private:
  GraphBuilder* builder_;
  Value value_;
};

Term where(const Term& condition, const Term& chosen, const Term& otherwise);
/// NaN stays NaN.
Term clamp(const Term& x, double low, double high);
/// Python's `//` and `%`, for integers and floats.
Term floor_divide(const Term& a, const Term& b);
Term floor_remainder(const Term& a, const Term& b);
/// -1, 0 or 1, and 0 for NaN.
Term sign(const Term& x);
/// log(1 + exp(x)) without overflow.
Term softplus(const Term& x);

}  // namespace roost::frontend
