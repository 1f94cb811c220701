#include "backends/codegen/index_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/text.h"

namespace roost::codegen {
namespace {

// Leaves room for the positions past the end that a partly filled tile computes.
constexpr double int32_limit = 0x1p31 - 0x1p20;

std::string integer_code(int64_t value) {
  if (std::abs(static_cast<double>(value)) < int32_limit) return std::to_string(value);
  return fmt::format("int64({:#x}ul)", static_cast<uint64_t>(value));
}

std::string factor_code(const Factor& factor, const VariableName& variable) {
  const auto call = [&](std::string_view name) {
    return fmt::format("ON_INDICES({})({}, {})", name, index_code(factor.left, variable),
                       index_code(factor.right, variable));
  };
  const bool is_plain = factor.left.lower_bound() >= 0 && factor.right.lower_bound() > 0;
  switch (factor.kind) {
    case Factor::Kind::Symbol: return fmt::format("index_t(a.s{})", factor.id);
    case Factor::Kind::Index: return variable(factor.id);
    case Factor::Kind::FloorDiv: return call(is_plain ? "quotient" : "floor_quotient");
    case Factor::Kind::Mod: return call(is_plain ? "modulo" : "floor_modulo");
    case Factor::Kind::Min: return call("op_min");
    case Factor::Kind::Max: return call("op_max");
  }
  return {};
}

/// A bound on every intermediate result of evaluating `size`.
double magnitude(const Size& size) {
  double sum = std::abs(static_cast<double>(size.constant_term()));
  double operands = 0;
  for (const Monomial& monomial : size.monomials()) {
    double product = std::abs(static_cast<double>(monomial.coefficient));
    for (const FactorPtr& factor : monomial.factors) {
      product *=
          std::max({1.0, -static_cast<double>(factor->range.min), static_cast<double>(factor->range.max)});
      operands = std::max({operands, magnitude(factor->left), magnitude(factor->right)});
    }
    sum += product;
  }
  return std::max(sum, operands);
}

}  // namespace

std::string plain_variable(int id) { return fmt::format("i{}", id); }

std::string index_code(const Size& size, const VariableName& variable) {
  std::string code;
  for (const Monomial& monomial : size.monomials()) {
    code += join(monomial.factors, " * ",
                 [&](const FactorPtr& factor) { return factor_code(*factor, variable); });
    code += monomial.coefficient == 1 ? " + " : " * " + integer_code(monomial.coefficient) + " + ";
  }
  return "(" + code + integer_code(size.constant_term()) + ")";
}

std::string literal_code(const Scalar& value, DType type) {
  switch (type) {
    case DType::Bool: return scalar_as<bool>(value) ? "true" : "false";
    case DType::Float32:
      return fmt::format("float32_from_bits({:#x}u)", std::bit_cast<uint32_t>(scalar_as<float>(value)));
    case DType::Float64:
      return fmt::format("float64_from_bits({})",
                         integer_code(std::bit_cast<int64_t>(scalar_as<double>(value))));
    default: return "int64(" + integer_code(scalar_as<int64_t>(value)) + ")";
  }
}

std::string storage_type(DType dtype) { return dtype == DType::Bool ? "boolean" : to_string(dtype); }

std::string index_type(std::span<const Argument> arguments, std::span<const Size> sizes) {
  const auto is_small = [](const Size& size) { return magnitude(size) < int32_limit; };
  const bool narrow =
      std::ranges::all_of(sizes, is_small) && std::ranges::all_of(arguments, is_small, &Argument::elements);
  return narrow ? "int32" : "int64";
}

std::string argument_members(std::span<const Argument> arguments, size_t symbol_count) {
  std::string code;
  for (size_t i = 0; i < arguments.size(); ++i)
    code += fmt::format("  GLOBAL {}* p{};\n", storage_type(arguments[i].dtype), i);
  for (size_t i = 0; i < symbol_count; ++i) code += fmt::format("  int64 s{};\n", i);
  return code;
}

std::string declare_arguments(std::span<const Argument> arguments, size_t symbol_count,
                              std::span<const Size> sizes) {
  return fmt::format("#include \"scalar.cuh\"\nusing index_t = {};\nstruct Arguments {{\n{}}};\n",
                     index_type(arguments, sizes), argument_members(arguments, symbol_count));
}

Size view_offset(const View& view) {
  Size offset = view.offset;
  for (int axis = 0; axis < std::ssize(view.shape); ++axis)
    offset = offset + Size::index(axis, view.shape[axis]) * view.strides[axis];
  return offset;
}

bool is_multiple(const Size& size, int64_t divisor) { return exact_div(size, divisor).has_value(); }

}  // namespace roost::codegen
