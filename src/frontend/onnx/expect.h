#pragma once

#include <string_view>

#include "frontend/term.h"

/// Checks of a node's operands. Each gives the operand back, or throws FormatError with its `name`.
namespace roost::onnx {

using frontend::Term;

Term expect_rank(const Term& x, std::string_view name, int least, int most);
inline Term expect_rank(const Term& x, std::string_view name, int rank) {
  return expect_rank(x, name, rank, rank);
}
/// Sizes that only a call can compare are checked then. The result has `shape` as it is written.
Term expect_shape(const Term& x, std::string_view name, const Shape& shape);
Term expect_floats(const Term& x, std::string_view name);

}  // namespace roost::onnx
