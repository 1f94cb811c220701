#include "target/backend.h"

#include "core/fail.h"

namespace roost {
namespace {

// Never destroyed: engines may outlive this library's static destructors.
std::vector<std::unique_ptr<Backend>>& registry() {
  static auto* registered = new std::vector<std::unique_ptr<Backend>>();
  return *registered;
}

}  // namespace

void register_backend(std::unique_ptr<Backend> backend) { registry().push_back(std::move(backend)); }

const std::vector<std::unique_ptr<Backend>>& backends() { return registry(); }

Backend& backend_for(const Device& device) {
  for (const auto& backend : registry()) {
    if (backend->kind() == device.kind()) return *backend;
  }
  fail<DeviceError>("the device {} is not available: there is no back end for {}", to_string(device),
                    device.kind());
}

}  // namespace roost
