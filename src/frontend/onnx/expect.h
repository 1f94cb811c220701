#pragma once

#include <string_view>

#include "frontend/onnx/call.h"

/// Checks of a node's operands and attributes. Each gives what it checked, or throws FormatError naming it.
namespace roost::onnx {

/// Null if the input is absent.
inline Value optional_parameter(Call& call, int input) {
  return call.has(input) ? Value(call.parameter(input)) : nullptr;
}
/// An attribute that counts something.
int64_t positive_integer(Call& call, std::string_view attribute);

Term expect_rank(const Term& x, std::string_view name, int least, int most);
inline Term expect_rank(const Term& x, std::string_view name, int rank) {
  return expect_rank(x, name, rank, rank);
}
/// Sizes that only a call can compare are checked then. The result has `shape` as it is written.
Term expect_shape(const Term& x, std::string_view name, const Shape& shape);
Term expect_floats(const Term& x, std::string_view name);

}  // namespace roost::onnx
