#pragma once

#include <functional>
#include <span>
#include <string>

#include "target/kernel.h"

// Generated code has an `Arguments a` in scope, with a pointer `p<i>` for each argument and an integer
// `s<i>` for each symbol, and does index arithmetic in `index_t`.
namespace roost::codegen {

/// How the code at hand spells an index variable.
using VariableName = std::function<std::string(int id)>;

std::string plain_variable(int id);
std::string index_code(const Size& size, const VariableName& variable = plain_variable);
std::string literal_code(const Scalar& value, DType type);

/// The type of an element in memory.
std::string storage_type(DType dtype);
/// `sizes` are those that the code computes, beyond offsets into arguments. Index arithmetic is 32-bit only
/// if no step of any can overflow.
std::string index_type(std::span<const Argument> arguments, std::span<const Size> sizes);
std::string argument_members(std::span<const Argument> arguments, size_t symbol_count);
/// Defines `index_t` and `Arguments` in CUDA.
std::string declare_arguments(std::span<const Argument> arguments, size_t symbol_count,
                              std::span<const Size> sizes);

/// The offset of the view's element at index variables 0, 1, 2...
Size view_offset(const View& view);
bool is_multiple(const Size& size, int64_t divisor);

}  // namespace roost::codegen
