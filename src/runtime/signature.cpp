#include "runtime/signature.h"

#include <algorithm>

#include "core/factor.h"
#include "core/fail.h"
#include "core/text.h"

namespace roost {
namespace {

std::string describe_symbols(const Plan& plan, std::span<const int64_t> symbols) {
  return join(plan.symbols, ", ", [&](const FactorPtr& symbol) {
    return fmt::format("{} = {}", symbol->name, symbols[symbol->id]);
  });
}

bool holds(const Requirement& requirement, std::span<const int64_t> symbols) {
  const int64_t amount = requirement.amount.evaluate(symbols);
  if (requirement.test == Requirement::Test::NonNegative) return amount >= 0;
  return (amount == 0) == (requirement.test == Requirement::Test::Zero);
}

}  // namespace

Signature::Signature(const Plan& plan) : plan_(plan) {
  std::vector<bool> bound(plan.symbols.size());
  for (bool progress = true; progress;) {
    progress = false;
    for (size_t input = 0; input < plan.inputs.size(); ++input) {
      for (size_t axis = 0; axis < plan.inputs[input].shape.size(); ++axis)
        progress |= add_binding(input, axis, bound);
    }
  }
  for (const FactorPtr& symbol : plan.symbols) {
    if (!bound[symbol->id]) fail<FormatError>("no input's shape determines the size {}", symbol->name);
  }
}

bool Signature::add_binding(size_t input, size_t axis, std::vector<bool>& bound) {
  const auto is_open = [&](const Factor& factor) {
    return factor.kind == Factor::Kind::Symbol && !bound[factor.id];
  };
  for (const FactorPtr& symbol : plan_.symbols) {
    if (bound[symbol->id]) continue;
    const auto form = affine_in_factor(plan_.inputs[input].shape[axis], *symbol);
    if (!form || !form->stride.is_constant() || form->stride == 0 || form->base.contains(is_open)) continue;
    bindings_.push_back({input, axis, symbol->id, form->base, form->stride.constant()});
    bound[symbol->id] = true;
    return true;
  }
  return false;
}

std::vector<int64_t> Signature::bind(std::span<const Tensor> inputs) const {
  check_types(inputs);
  std::vector<int64_t> symbols(plan_.symbols.size());
  for (const Binding& binding : bindings_) {
    symbols[binding.symbol] = solve(binding, inputs[binding.input].shape()[binding.axis], symbols);
  }
  check_sizes(inputs, symbols);
  return symbols;
}

int64_t Signature::solve(const Binding& binding, int64_t extent, std::span<const int64_t> symbols) const {
  const int64_t base = binding.base.evaluate(symbols);
  const SizeRange& range = plan_.symbols[binding.symbol]->range;
  const int64_t value = (extent - base) / binding.stride;
  if (value < range.min || value > range.max) {
    const TensorInfo& input = plan_.inputs[binding.input];
    const auto [low, high] =
        std::minmax({base + binding.stride * range.min, base + binding.stride * range.max});
    fail<InputError>("input '{}': expected a size from {} to {} on axis {} ({}), found {}", input.name, low,
                     high, binding.axis, to_string(input.shape[binding.axis]), extent);
  }
  return value;
}

void Signature::check_types(std::span<const Tensor> inputs) const {
  if (inputs.size() != plan_.inputs.size()) {
    fail<InputError>("expected {} inputs ({}), found {}", plan_.inputs.size(),
                     join(plan_.inputs, ", ", &TensorInfo::name), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& expected = plan_.inputs[i];
    if (inputs[i].dtype() != expected.dtype) {
      fail<InputError>("input '{}': expected dtype {}, found {}", expected.name, to_string(expected.dtype),
                       to_string(inputs[i].dtype()));
    }
    if (inputs[i].shape().size() != expected.shape.size()) {
      fail<InputError>("input '{}': expected rank {} (shape {}), found rank {} (shape {})", expected.name,
                       expected.shape.size(), to_string(expected.shape), inputs[i].shape().size(),
                       to_string(inputs[i].shape()));
    }
    if (inputs[i].data() == nullptr && inputs[i].element_count() > 0)
      fail<InputError>("input '{}' has no data", expected.name);
  }
}

void Signature::check_sizes(std::span<const Tensor> inputs, std::span<const int64_t> symbols) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& expected = plan_.inputs[i];
    const auto fits = [&](const Size& size, int64_t extent) { return size.evaluate(symbols) == extent; };
    if (std::ranges::equal(expected.shape, inputs[i].shape(), fits)) continue;
    fail<InputError>("input '{}': expected shape {}{}, found {}", expected.name, to_string(expected.shape),
                     is_static(expected.shape) ? "" : " with " + describe_symbols(plan_, symbols),
                     to_string(inputs[i].shape()));
  }
  for (const Requirement& requirement : plan_.requirements) {
    if (!holds(requirement, symbols)) {
      fail<InputError>("the inputs' sizes do not fit the model: expected {}, found {}",
                       requirement.description, describe_symbols(plan_, symbols));
    }
  }
}

}  // namespace roost
