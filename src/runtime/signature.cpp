#include "runtime/signature.h"

#include <algorithm>
#include <array>

#include "core/factor.h"
#include "core/fail.h"
#include "core/text.h"

namespace roost {
namespace {

/// Those that occur in `sizes`.
std::string describe_symbols(std::span<const Size> sizes, std::span<const FactorPtr> symbols,
                             std::span<const int64_t> values) {
  std::vector<std::string> used;
  for (const FactorPtr& symbol : symbols) {
    const auto is_it = [&](const Factor& factor) {
      return factor.kind == Factor::Kind::Symbol && factor.id == symbol->id;
    };
    if (std::ranges::any_of(sizes, [&](const Size& size) { return size.contains(is_it); }))
      used.push_back(fmt::format("{} = {}", symbol->name, values[symbol->id]));
  }
  return join(used, ", ");
}

bool fits(Container container, const Datum& datum) {
  const bool is_sequence = container == Container::Sequence || container == Container::OptionalSequence;
  if (std::holds_alternative<std::monostate>(datum))
    return container == Container::OptionalTensor || container == Container::OptionalSequence;
  return std::holds_alternative<Tensor>(datum) != is_sequence;
}

}  // namespace

void check_requirements(std::span<const Requirement> requirements, std::span<const FactorPtr> symbols,
                        std::span<const int64_t> values) {
  for (const Requirement& requirement : requirements) {
    if (!holds(requirement, values)) {
      fail<SizeMismatch>("the inputs' sizes do not fit the model: expected {}, found {}",
                         requirement.description,
                         describe_symbols({&requirement.amount, 1}, symbols, values));
    }
  }
}

Signature::Signature(std::span<const FactorPtr> symbols, std::span<const TensorInfo> declared,
                     std::vector<bool>& bound, std::string_view role)
    : symbols_(symbols), declared_(declared), role_(role) {
  for (bool progress = true; progress;) {
    progress = false;
    for (size_t tensor = 0; tensor < declared.size(); ++tensor) {
      for (size_t axis = 0; axis < declared[tensor].shape.size(); ++axis)
        progress |= add_binding(tensor, axis, bound);
    }
  }
}

Signature Signature::of_inputs(const Plan& plan) {
  std::vector<bool> bound(plan.symbols.size());
  Signature signature(plan.symbols, plan.inputs, bound, "input");
  for (const FactorPtr& symbol : plan.symbols) {
    if (!bound[symbol->id]) fail<FormatError>("no input's shape determines the size {}", symbol->name);
  }
  return signature;
}

bool Signature::add_binding(size_t tensor, size_t axis, std::vector<bool>& bound) {
  const Size& size = declared_[tensor].shape[axis];
  std::vector<const Factor*> open;
  size.contains([&](const Factor& factor) {
    if (factor.kind == Factor::Kind::Symbol && !bound[factor.id]) open.push_back(&factor);
    return false;
  });
  if (open.size() != 1) return false;
  const auto form = affine_in_factor(size, *open[0]);
  if (!form || !form->stride.is_constant() || form->stride == 0) return false;
  bindings_.push_back({tensor, axis, open[0]->id, form->base, form->stride.constant()});
  bound[open[0]->id] = true;
  return true;
}

void Signature::bind(std::span<const Tensor> given, std::span<int64_t> symbols) const {
  check_count(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (declared_[i].container == Container::Tensor) check_type(declared_[i], given[i]);
  }
  for (const Binding& binding : bindings_)
    symbols[binding.symbol] = solve(binding, given[binding.tensor].shape()[binding.axis], symbols);
  for (size_t i = 0; i < given.size(); ++i) {
    const TensorInfo& expected = declared_[i];
    const auto agrees = [&](const Size& size, int64_t extent) { return size.evaluate(symbols) == extent; };
    if (!expected.has_rank || std::ranges::equal(expected.shape, given[i].shape(), agrees)) continue;
    fail<SizeMismatch>(
        "{} '{}': expected shape {}{}, found {}", role_, expected.name, to_string(expected.shape),
        is_static(expected.shape) ? "" : " with " + describe_symbols(expected.shape, symbols_, symbols),
        to_string(given[i].shape()));
  }
}

void Signature::bind(std::span<const Datum> given, std::span<int64_t> symbols) const {
  check_count(given.size());
  std::vector<Tensor> tensors(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const TensorInfo& expected = declared_[i];
    if (!fits(expected.container, given[i])) {
      constexpr std::array kinds{"nothing", "a tensor", "a sequence"};
      fail<InputError>("{} '{}': expected a {}, found {}", role_, expected.name,
                       to_string(expected.container), kinds[given[i].index()]);
    }
    if (const auto* tensor = std::get_if<Tensor>(&given[i])) check_type(expected, tensors[i] = *tensor);
    if (const auto* sequence = std::get_if<std::vector<Tensor>>(&given[i])) {
      for (const Tensor& element : *sequence) check_type(expected, element);
    }
  }
  bind(tensors, symbols);
}

int64_t Signature::solve(const Binding& binding, int64_t extent, std::span<const int64_t> symbols) const {
  const int64_t base = binding.base.evaluate(symbols);
  const SizeRange& range = symbols_[binding.symbol]->range;
  const int64_t value = (extent - base) / binding.stride;
  if (value < range.min || value > range.max) {
    const TensorInfo& tensor = declared_[binding.tensor];
    const auto [low, high] =
        std::minmax({base + binding.stride * range.min, base + binding.stride * range.max});
    fail<SizeMismatch>("{} '{}': expected a size from {} to {} on axis {} ({}), found {}", role_, tensor.name,
                       low, high, binding.axis, to_string(tensor.shape[binding.axis]), extent);
  }
  return value;
}

void Signature::check_count(size_t count) const {
  if (count != declared_.size()) {
    fail<InputError>("expected {} inputs ({}), found {}", declared_.size(),
                     join(declared_, ", ", &TensorInfo::name), count);
  }
}

void Signature::check_type(const TensorInfo& expected, const Tensor& given) const {
  if (given.dtype() != expected.dtype) {
    fail<InputError>("{} '{}': expected dtype {}, found {}", role_, expected.name, to_string(expected.dtype),
                     to_string(given.dtype()));
  }
  if (expected.has_rank && given.shape().size() != expected.shape.size()) {
    fail<InputError>("{} '{}': expected rank {} (shape {}), found rank {} (shape {})", role_, expected.name,
                     expected.shape.size(), to_string(expected.shape), given.shape().size(),
                     to_string(given.shape()));
  }
  if (given.data() == nullptr && given.element_count() > 0)
    fail<InputError>("{} '{}' has no data", role_, expected.name);
  if (given.dtype() == DType::String && !given.device().is_host())
    fail<InputError>("{} '{}' is on {}, but strings stay on the host", role_, expected.name,
                     to_string(given.device()));
}

}  // namespace roost
