#include "frontend/products.h"

namespace roost::frontend {

Value product_plus(GraphBuilder& builder, Value a, Value b, Value term) {
  const bool is_bias =
      !term || (is_float(term->dtype()) && b->rank() > 1 && term->shape() == Shape{b->size(-1)});
  return is_bias ? builder.matmul(a, b, term) : builder.map(MapOp::Add, {builder.matmul(a, b), term});
}

}  // namespace roost::frontend
