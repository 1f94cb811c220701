#include "backends/cuda/selection.h"

#include <map>
#include <set>

#include "core/overloaded.h"
#include "core/text.h"

namespace roost::cuda {
namespace {

int result_of(const Kernel& kernel) {
  return std::visit(
      Overloaded{[](const LoopKernel& loop) { return loop.body.stores[0].argument; },
                 [](const ProductKernel& product) { return product.epilogue.stores[0].argument; },
                 [](const auto& other) { return other.output; }},
      kernel.work);
}

}  // namespace

std::string describe(const Candidate& candidate, const std::string& (Function::*property)() const) {
  return join(candidate.operations, " ", [&](const Operation& operation) {
    const auto* call = std::get_if<KernelCall>(&operation);
    return call != nullptr ? (*call->function.*property)() : std::string("library");
  });
}

Selection::Selection(const Segment& segment, const BuildContext& context) : optimal_(context.optimal()) {
  std::map<std::string, size_t> by_code;
  for (const Kernel& kernel : segment.kernels) {
    std::vector<Candidate> candidates = make_candidates(kernel, context);
    const std::string code =
        join(candidates, ",", [](const Candidate& candidate) { return describe(candidate, &Function::key); });
    const auto [family, is_new] = by_code.emplace(code, families_.size());
    if (is_new) families_.push_back(entries_.size());
    entries_.push_back({std::move(candidates), family->second, kernel.arguments[result_of(kernel)]});
  }
  preferred.resize(families_.size());
}

std::vector<std::shared_ptr<Function>> Selection::functions() const {
  std::set<const Function*> seen;
  std::vector<std::shared_ptr<Function>> functions;
  for (const size_t first : families_) {
    for (const Candidate& candidate : entries_[first].candidates) {
      for (const Operation& operation : candidate.operations) {
        const auto* call = std::get_if<KernelCall>(&operation);
        if (call != nullptr && seen.insert(call->function.get()).second) functions.push_back(call->function);
      }
    }
  }
  return functions;
}

std::vector<size_t> Selection::choices_at(std::span<const int64_t> symbols) const {
  std::vector<size_t> choices = preferred;
  for (size_t family = 0; family < families_.size(); ++family) {
    const std::vector<Candidate>& candidates = entries_[families_[family]].candidates;
    const auto cheapest = [&](std::span<const int64_t> shape) {
      return std::ranges::min_element(candidates, {},
                                      [&](const Candidate& candidate) { return candidate.cost(shape); });
    };
    const auto regret = [&](std::span<const int64_t> shape) {
      return candidates[preferred[family]].cost(shape) / cheapest(shape)->cost(shape);
    };
    if (regret(symbols) > 1.05 * regret(optimal_)) choices[family] = cheapest(symbols) - candidates.begin();
  }
  return choices;
}

std::vector<const Operation*> Selection::operations(const std::vector<size_t>& choices, size_t count) const {
  std::vector<const Operation*> operations;
  for (const Entry& entry : std::span(entries_).first(std::min(count, entries_.size()))) {
    for (const Operation& operation : entry.candidates[choices[entry.family]].operations)
      operations.push_back(&operation);
  }
  return operations;
}

}  // namespace roost::cuda
