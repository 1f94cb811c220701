#include <algorithm>

#include "core/text.h"
#include "roost/size.h"

namespace roost {
namespace {

std::string factor_text(const Factor& factor) {
  const auto binary = [&](const char* name) {
    return std::string(name) + "(" + to_string(factor.left) + ", " + to_string(factor.right) + ")";
  };
  switch (factor.kind) {
    case Factor::Kind::Symbol: return factor.name;
    case Factor::Kind::Index: return "i" + std::to_string(factor.id);
    case Factor::Kind::FloorDiv: return binary("floor_div");
    case Factor::Kind::Mod: return binary("mod");
    case Factor::Kind::Min: return binary("min");
    case Factor::Kind::Max: return binary("max");
  }
  return {};
}

}  // namespace

Size element_count(std::span<const Size> shape) {
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

std::vector<Size> dense_strides(std::span<const Size> shape) {
  std::vector<Size> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool is_static(std::span<const Size> shape) { return std::ranges::all_of(shape, &Size::is_constant); }

std::vector<int64_t> evaluate(std::span<const Size> shape, std::span<const int64_t> symbols) {
  std::vector<int64_t> extents;
  extents.reserve(shape.size());
  for (const Size& size : shape) extents.push_back(size.evaluate(symbols));
  return extents;
}

std::string to_string(const Size& size) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string digits = std::to_string(coefficient);
    if (coefficient < 0) digits.erase(0, 1);
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += factors.empty() ? digits : (digits == "1" ? factors : digits + "*" + factors);
  };
  for (const Monomial& monomial : size.monomials()) {
    append(monomial.coefficient,
           join(monomial.factors, "*", [](const FactorPtr& factor) { return factor_text(*factor); }));
  }
  if (size.constant_term() != 0 || text.empty()) append(size.constant_term(), "");
  return text;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ", ", [](const Size& size) { return to_string(size); }) + "]";
}

}  // namespace roost
