#include "target/calls.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/fail.h"

namespace roost {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<Framework>> frameworks;
  /// By operator, then by kind of device.
  std::map<std::string, std::map<std::string, CustomKernel, std::less<>>, std::less<>> kernels;
};

// Never destroyed: the code of what it holds may be unloaded first.
Registry& registry() {
  static auto* registered = new Registry;
  return *registered;
}

std::string dotted(std::string_view name) {
  const size_t colons = name.find("::");
  if (colons == std::string_view::npos) return std::string(name);
  return fmt::format("{}.{}", name.substr(0, colons), name.substr(colons + 2));
}

/// Of any kind if `device_kind` is absent.
CustomKernel look_up(std::string_view name, std::optional<std::string_view> device_kind) {
  const std::string full = dotted(name);
  const std::lock_guard lock(registry().mutex);
  for (const std::string& key : {full, full.substr(0, full.find('.', full.find('.') + 1))}) {
    const auto found = registry().kernels.find(key);
    if (found == registry().kernels.end()) continue;
    for (const auto& [kind, kernel] : found->second) {
      if (kind == device_kind.value_or(kind)) return kernel;
    }
  }
  return nullptr;
}

template <class T>
const T* find_argument(const op::Call& call, std::string_view name) {
  const auto found = call.arguments.find(name);
  return found == call.arguments.end() ? nullptr : std::get_if<T>(&found->second.held);
}

template <class T>
const T& argument(const op::Call& call, std::string_view name, std::string_view kind) {
  const T* held = find_argument<T>(call, name);
  if (held == nullptr) fail<InputError>("{}: expected an argument '{}' that is {}", call.name, name, kind);
  return *held;
}

}  // namespace

const Tensor& Invocation::tensor(std::string_view name) const {
  return operands[argument<op::CallOperand>(*call, name, "a tensor").position];
}

bool Invocation::flag(std::string_view name) const { return argument<bool>(*call, name, "a bool"); }

int64_t Invocation::integer(std::string_view name) const {
  return argument<Size>(*call, name, "an integer").evaluate(symbols);
}

double Invocation::real(std::string_view name) const {
  return find_argument<Size>(*call, name) != nullptr ? static_cast<double>(integer(name))
                                                     : argument<double>(*call, name, "a number");
}

const std::string& Invocation::text(std::string_view name) const {
  return argument<std::string>(*call, name, "text");
}

void register_kernel(std::string_view name, std::string_view device_kind, CustomKernel kernel) {
  if (!kernel) fail<InputError>("the kernel for {} is an empty function", name);
  const std::string kind = Device(device_kind).kind();
  const std::lock_guard lock(registry().mutex);
  registry().kernels[dotted(name)][kind] = std::move(kernel);
}

CustomKernel find_kernel(std::string_view name, std::string_view device_kind) {
  return look_up(name, device_kind);
}

bool has_custom_kernel(std::string_view name) { return look_up(name, std::nullopt) != nullptr; }

void register_framework(std::unique_ptr<Framework> framework) {
  const std::lock_guard lock(registry().mutex);
  registry().frameworks.push_back(std::move(framework));
}

const Framework* find_framework(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = std::ranges::find(registry().frameworks, name, &Framework::name);
  return found == registry().frameworks.end() ? nullptr : found->get();
}

}  // namespace roost
