#pragma once

#include "roost/graph_builder.h"

namespace roost::frontend {

/// a @ b + term, where `term` may be null. One with a value for each column becomes the product's bias.
Value product_plus(GraphBuilder& builder, Value a, Value b, Value term);

}  // namespace roost::frontend
