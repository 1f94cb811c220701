#include "ir/requirement.h"

namespace roost {

bool holds(const Requirement& requirement, std::span<const int64_t> symbols) {
  const int64_t amount = requirement.amount.evaluate(symbols);
  if (requirement.test == Requirement::Test::NonNegative) return amount >= 0;
  return (amount == 0) == (requirement.test == Requirement::Test::Zero);
}

std::set<int> symbols_in(const Size& size) {
  std::set<int> ids;
  size.contains([&](const Factor& factor) {
    if (factor.kind == Factor::Kind::Symbol) ids.insert(factor.id);
    return false;
  });
  return ids;
}

}  // namespace roost
