#include "frontend/onnx/input_sizes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/fail.h"
#include "ir/requirement.h"

namespace roost::onnx {
namespace {

std::optional<SizeRange> shared_part(const SizeRange& a, const SizeRange& b) {
  const int64_t low = std::max(a.min, b.min);
  const int64_t high = std::min(a.max, b.max);
  return low <= high ? std::optional(SizeRange{low, std::clamp(a.opt, low, high), high}) : std::nullopt;
}

/// The value nearest `beyond` that passes, if all that pass lie together around `good`.
int64_t last_good(int64_t good, int64_t beyond, const std::function<bool(int64_t)>& passes) {
  if (passes(beyond)) return beyond;
  while (std::abs(beyond - good) > 1) {
    const int64_t middle = good + (beyond - good) / 2;
    (passes(middle) ? good : beyond) = middle;
  }
  return good;
}

}  // namespace

Size InputSizes::handle(size_t variable) const {
  return Size::symbol(static_cast<int>(variable), variables_[variable].name,
                      {0, 0, GraphBuilder::largest_size});
}

Size InputSizes::add(const std::string& name, SizeRange range) {
  const auto [entry, is_new] = by_name_.emplace(name, variables_.size());
  if (is_new) variables_.push_back({name, range});
  SizeRange& known = variables_[entry->second].range;
  const std::optional<SizeRange> both = shared_part(known, range);
  if (!both)
    fail<InputError>("the size {} has the ranges {} to {} and {} to {}, which share no value", name,
                     known.min, known.max, range.min, range.max);
  known = *both;
  return handle(entry->second);
}

void InputSizes::declare(GraphBuilder& builder) {
  declared_.clear();
  for (size_t i = 0; i < variables_.size(); ++i) {
    Variable& variable = variables_[i];
    if (variable.definition) continue;
    variable.made = builder.symbol(variable.name, variable.range);
    if (!variable.made.is_constant()) declared_.push_back(i);
  }
}

Size InputSizes::make(const Size& size) const {
  return size.substitute([&](const Factor& symbol) {
    const Variable& variable = variables_[symbol.id];
    return variable.definition ? make(*variable.definition) : variable.made;
  });
}

void InputSizes::fix_at_optimum() {
  for (Variable& variable : variables_) variable.range.min = variable.range.max = variable.range.opt;
}

bool InputSizes::learn(const Graph& graph) {
  bool has_learnt = false;
  for (const Requirement& requirement : graph.requirements) {
    const std::set<int> symbols = symbols_in(requirement.amount);
    const auto is_open = [&](int id) {
      return id < std::ssize(declared_) && !variables_[declared_[id]].definition;
    };
    if (symbols.empty() || !std::ranges::all_of(symbols, is_open)) continue;
    if (symbols.size() == 1) {
      has_learnt |= learn_range(requirement, *symbols.begin());
    } else if (requirement.test == Requirement::Test::Zero) {
      has_learnt |= learn_definition(requirement.amount) || learn_definition(-requirement.amount);
    }
  }
  return has_learnt;
}

/// From `others - symbol`, where the others are a sum of symbols.
bool InputSizes::learn_definition(const Size& zero) {
  std::optional<size_t> defined;
  std::vector<size_t> terms;
  Size definition = zero.constant_term();
  for (const Monomial& monomial : zero.monomials()) {
    if (monomial.factors.size() != 1 || monomial.factors[0]->kind != Factor::Kind::Symbol) return false;
    const size_t variable = declared_[monomial.factors[0]->id];
    if (monomial.coefficient > 0) {
      definition = definition + handle(terms.emplace_back(variable)) * monomial.coefficient;
    } else if (monomial.coefficient != -1 || std::exchange(defined, variable)) {
      return false;
    }
  }
  if (!defined || terms.empty() || zero.constant_term() < 0) return false;
  Variable& variable = variables_[*defined];
  if (definition == handle(terms[0])) {
    // The earlier name is kept.
    const std::optional<SizeRange> both = shared_part(variables_[terms[0]].range, variable.range);
    if (*defined < terms[0] || !both) return false;
    variables_[terms[0]].range = *both;
  } else if (variable.range.max != GraphBuilder::largest_size) {
    return false;
  }
  variable.definition = definition;
  return true;
}

bool InputSizes::learn_range(const Requirement& requirement, int symbol) {
  const bool is_periodic = requirement.amount.contains([&](const Factor& factor) {
    return factor.kind == Factor::Kind::Mod ||
           (factor.kind == Factor::Kind::FloorDiv && requirement.test != Requirement::Test::NonNegative);
  });
  const bool is_curved = std::ranges::any_of(
      requirement.amount.monomials(), [](const Monomial& monomial) { return monomial.factors.size() > 1; });
  if (is_periodic || is_curved || requirement.test == Requirement::Test::NonZero) return false;

  SizeRange& range = variables_[declared_[symbol]].range;
  std::vector<int64_t> values(symbol + 1);
  const auto passes = [&](int64_t value) {
    values[symbol] = value;
    return value >= range.min && value <= range.max && holds(requirement, values);
  };
  const int64_t root =
      std::abs(requirement.amount.constant_term() / requirement.amount.monomials()[0].coefficient);
  for (const int64_t good : {range.opt, root, range.min, range.max}) {
    if (!passes(good)) continue;
    const int64_t low = last_good(good, range.min, passes);
    const int64_t high = last_good(good, range.max, passes);
    const bool is_narrower = low > range.min || high < range.max;
    range = {low, std::clamp(range.opt, low, high), high};
    return is_narrower;
  }
  return false;
}

}  // namespace roost::onnx
