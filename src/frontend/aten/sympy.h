#pragma once

#include <map>
#include <string>
#include <string_view>

#include "frontend/aten/truth.h"

/// Reads SymPy's `srepr` text, such as "Mul(Integer(2), Symbol('s0', integer=True))".
/// Throws UnsupportedError for what a Size cannot express.
namespace roost::aten {

using SymbolSizes = std::map<std::string, Size, std::less<>>;

/// Whether the size has one of the symbols that PyTorch makes for what depends on the values in a tensor.
bool depends_on_values(std::string_view text);
/// Empty unless the size is nothing but a symbol.
std::string symbol_name(std::string_view text);
Size parse_size(std::string_view text, const SymbolSizes& symbols);
Truth parse_condition(std::string_view text, const SymbolSizes& symbols);

/// For a constant exponent that is not negative.
Size power(const Size& base, const Size& exponent);

}  // namespace roost::aten
