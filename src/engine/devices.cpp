#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "backends/dla/limits.h"
#include "backends/opencl/backend.h"
#include "target/backend.h"

namespace roost {
namespace {

// Making a back end touches no driver, so this costs nothing on a machine without one.
[[maybe_unused]] const bool registered = [] {
  register_backend(cpu::make_backend());
  register_backend(cuda::make_backend());
  register_backend(opencl::make_backend());
  register_backend(dla::make_placeholder());
  return true;
}();

}  // namespace

std::vector<Device> devices() {
  std::vector<Device> present;
  for (const auto& backend : backends()) {
    for (int index = 0; index < backend->device_count(); ++index)
      present.emplace_back(backend->kind(), index);
  }
  return present;
}

}  // namespace roost
