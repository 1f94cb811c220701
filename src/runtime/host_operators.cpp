#include "runtime/host_operators.h"

#include <algorithm>

#include "core/fail.h"

namespace roost {
namespace {

template <class T>
const T& argument(const op::Control& control, std::string_view name) {
  const auto found = control.arguments.find(name);
  const T* held = found == control.arguments.end() ? nullptr : std::get_if<T>(&found->second.held);
  if (held == nullptr) fail<FormatError>("{} lacks its argument '{}'", control.name, name);
  return *held;
}

template <class T>
const T& held(const HostCall& call, size_t operand, std::string_view kind) {
  const T* value = operand < call.operands.size() ? std::get_if<T>(&call.operands[operand]) : nullptr;
  if (value == nullptr) fail<InputError>("expected {} as operand {}", kind, operand);
  return *value;
}

/// Each size is the second extent of an empty tensor.
std::vector<Datum> measure(const HostCall& call) {
  const Tensor values = call.tensor(0);
  const int64_t shift = call.integer("shift");
  std::vector<Datum> results;
  for (int64_t i = 0; i < std::ssize(call.control.results); ++i) {
    const auto value = scalar_as<int64_t>(values.at(i));
    const Size& size = call.control.results[i].shape.at(1);
    if (value < size.lower_bound() + shift || value > size.upper_bound() + shift) {
      fail<InputError>("expected a size from {} to {}, found {}", size.lower_bound() + shift,
                       size.upper_bound() + shift, value);
    }
    results.emplace_back(Tensor::view(nullptr, DType::Bool, {0, value - shift}));
  }
  return results;
}

}  // namespace

Tensor HostCall::tensor(size_t operand) const {
  const auto& given = held<Tensor>(*this, operand, "a tensor");
  if (given.device().is_host() && given.is_contiguous()) return given;
  Tensor copy = Tensor::empty(given.dtype(), given.shape());
  copy_tensor(copy, given, queue);
  return copy;
}

int64_t HostCall::integer(size_t operand) const { return scalar_as<int64_t>(tensor(operand).at(0)); }

const std::vector<Tensor>& HostCall::sequence(size_t operand) const {
  return held<std::vector<Tensor>>(*this, operand, "a sequence");
}

bool HostCall::flag(std::string_view name) const { return argument<bool>(control, name); }
int64_t HostCall::integer(std::string_view name) const {
  return argument<Size>(control, name).evaluate(symbols);
}
double HostCall::real(std::string_view name) const { return argument<double>(control, name); }
const std::string& HostCall::text(std::string_view name) const {
  return argument<std::string>(control, name);
}

const HostOperator& find_host_operator(std::string_view name) {
  static constexpr HostOperator measuring{"measure", measure};
  for (const std::span<const HostOperator> family : {
           std::span(&measuring, 1).subspan(0),
           selection_operators(),
           sequence_operators(),
           string_operators(),
       }) {
    const auto found = std::ranges::find(family, name, &HostOperator::name);
    if (found != family.end()) return *found;
  }
  fail<UnsupportedError>("there is no host operator '{}'", name);
}

}  // namespace roost
