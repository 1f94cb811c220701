#pragma once

#include <memory>

#include "roost/custom.h"
#include "target/backend.h"

namespace roost {

/// A library beside Roost that runs the op::Call nodes which name it.
class Framework {
 public:
  virtual ~Framework() = default;
  virtual std::string name() const = 0;
  /// Whether it can work in that device's memory. It always can in the host's.
  virtual bool has_device(const DeviceDescription& description) const = 0;
  /// Runs calls that share a device and a stream, in order. A result that nothing reads has no memory.
  virtual void run(std::span<const Invocation> invocations) const = 0;
};

/// It lasts as long as the process.
void register_framework(std::unique_ptr<Framework> framework);
/// Null if there is none.
const Framework* find_framework(std::string_view name);

/// Empty if there is none. A kernel for "mylib.swish" also serves its overloads, such as
/// "mylib.swish.default".
CustomKernel find_kernel(std::string_view name, std::string_view device_kind);
/// For any kind of device.
bool has_custom_kernel(std::string_view name);

}  // namespace roost
