#include "frontend/aten/assumptions.h"

#include <vector>

namespace roost::aten {
namespace {

/// The values of a symbol at which a condition differs from what it was at the value before.
class ChangeFinder {
 public:
  ChangeFinder(const Size& truth, const Factor& symbol) : truth_(truth), symbol_(symbol) {}

  /// False if the condition changes too often, or if bounds decide too little of it.
  bool scan(int64_t low, int64_t high) {
    constexpr size_t most_changes = 2;
    constexpr int most_steps = 4096;
    if (changes.size() > most_changes || ++steps_ > most_steps) return false;
    const Size narrowed = low == high ? Size(low) : Size::symbol(symbol_.id, symbol_.name, {low, low, high});
    const Size truth = truth_.substitute([&](const Factor&) { return narrowed; });
    const bool holds = truth.lower_bound() > 0;
    if (!holds && truth.upper_bound() > 0) {
      const int64_t middle = low + (high - low) / 2;
      return scan(low, middle) && scan(middle + 1, high);
    }
    if (previous_ && *previous_ != holds) changes.push_back(low);
    previous_ = holds;
    return changes.size() <= most_changes;
  }

  std::vector<int64_t> changes;

 private:
  const Size& truth_;
  const Factor& symbol_;
  std::optional<bool> previous_;
  int steps_ = 0;
};

}  // namespace

std::optional<Stretch> stretch_where(const Truth& condition,
                                     const std::function<int64_t(const std::string&)>& traced) {
  const Factor* symbol = nullptr;
  const bool is_tangled = condition.value.contains([&](const Factor& factor) {
    if (factor.kind != Factor::Kind::Symbol) return factor.kind == Factor::Kind::Mod;
    if (!symbol) symbol = &factor;
    return symbol->id != factor.id;
  });
  if (is_tangled || !symbol) return std::nullopt;

  ChangeFinder finder(condition.value, *symbol);
  const int64_t anchor = traced(symbol->name);
  const bool holds_at_anchor = condition.value.substitute([&](const Factor&) { return Size(anchor); }) == 1;
  if (!holds_at_anchor || !finder.scan(symbol->range.min, symbol->range.max)) return std::nullopt;
  Stretch stretch{symbol->name, symbol->range.min, symbol->range.max};
  for (const int64_t change : finder.changes) {
    if (change <= anchor) {
      stretch.min = change;
    } else {
      stretch.max = std::min(stretch.max, change - 1);
    }
  }
  return stretch;
}

}  // namespace roost::aten
