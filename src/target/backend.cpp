#include "target/backend.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/device_kinds.h"
#include "core/fail.h"
#include "target/registry.h"

namespace roost {
namespace {

using Backends = std::vector<std::unique_ptr<Backend>>;

// Registering publishes a new list, so that calls read theirs without a lock. No list is ever destroyed,
// which lets them share back ends, and lets engines outlive this library's static destructors.
struct Registry {
  std::mutex writing;
  std::vector<const Backends*> lists{new Backends};
  std::atomic<const Backends*> current = lists.front();
};

Registry& registry() {
  static auto* registered = new Registry;
  return *registered;
}

Backend* find_backend(const std::string& kind) {
  for (const auto& backend : *registry().current.load()) {
    if (backend->kind() == kind) return backend.get();
  }
  return nullptr;
}

}  // namespace

void register_backend(std::unique_ptr<Backend> backend) {
  const std::string kind = backend->kind();
  const std::lock_guard lock(registry().writing);
  const Backend* previous = find_backend(kind);
  if (previous != nullptr && !is_placeholder(*previous))
    fail<DeviceError>("there is a back end for {} already", kind);
  add_device_kind(kind);
  auto* list = new Backends;
  for (const auto& other : *registry().current.load()) {
    if (other.get() != previous) list->emplace_back(other.get());
  }
  list->push_back(std::move(backend));
  registry().current = registry().lists.emplace_back(list);
}

const Backends& backends() {
  load_listed_backends();
  return *registry().current.load();
}

Backend& backend_for(const Device& device) {
  Backend* backend = find_backend(device.kind());
  if (backend != nullptr && !is_placeholder(*backend)) return *backend;
  load_listed_backends();
  backend = find_backend(device.kind());
  if (backend == nullptr) Placeholder::fail_absent(device);
  return *backend;
}

void Placeholder::fail_absent(const Device& device, std::string_view advice) {
  fail<DeviceError>(
      "the device {} is not available: there is no back end for {}; load one with load_backend or "
      "ROOST_BACKENDS{}",
      to_string(device), device.kind(), advice);
}

}  // namespace roost
