#pragma once

#include "roost/graph.h"

namespace roost::testing {

/// The graph's outputs by name, computed element by element from host tensors. Floats are held in double
/// precision, and are rounded only by a narrowing Cast and as outputs. Symbols are read off the inputs'
/// shapes. Throws InputError for an index that is out of range.
TensorMap evaluate(const Graph& graph, const TensorMap& inputs_and_weights);

}  // namespace roost::testing
