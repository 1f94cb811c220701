#include "passes/verify_plan.h"

#include "core/fail.h"

namespace roost {

void verify_placement(const Plan& plan, const Target& target) {
  for (const Buffer& buffer : plan.buffers) {
    if (target.describe(buffer.device).device != buffer.device) {
      fail<DeviceError>("a value lies on {}, but the engine is for {}", to_string(buffer.device),
                        to_string(target.device.device));
    }
  }
  for (const Step& step : plan.steps) {
    const Device* device = device_of(step);
    if (device == nullptr) continue;
    for (const std::vector<int>& buffers : list_accesses(step)) {
      for (const int index : buffers) {
        const Buffer& buffer = plan.buffers[index];
        if (buffer.role != BufferRole::Fault && buffer.device != *device) {
          fail<DeviceError>("a segment on {} touches a value on {}", to_string(*device),
                            to_string(buffer.device));
        }
      }
    }
  }
}

}  // namespace roost
