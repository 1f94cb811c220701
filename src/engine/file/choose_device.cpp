#include "engine/file/choose_device.h"

#include <algorithm>
#include <tuple>

#include "core/fail.h"
#include "core/text.h"

namespace roost {
namespace {

std::optional<DeviceDescription> describe_if_present(const std::string& kind, int index) {
  try {
    const Device device(kind, index);
    DeviceDescription description = backend_for(device).describe(device, {});
    if (description.present) return description;
  } catch (const DeviceError&) {
    // It is absent, too old, or of a kind that has no back end here.
  }
  return std::nullopt;
}

}  // namespace

DeviceDescription choose_device(const DeviceRecord& saved, const std::string& file) {
  // Looking at a device may set it up, so the others are left alone if this one will do.
  const auto recorded = describe_if_present(saved.kind, saved.index);
  if (recorded && recorded->architecture == saved.architecture) return *recorded;

  const std::vector<Device> present = devices();
  std::vector<DeviceDescription> candidates;
  for (const Device& device : present) {
    if (device.kind() != saved.kind) continue;
    if (auto description = describe_if_present(device.kind(), device.index()))
      candidates.push_back(std::move(*description));
  }
  if (candidates.empty()) {
    fail<DeviceError>(
        "'{}' was built for {}, and this machine has no usable {} device. Choose where to load it with "
        "`device`: {}{}",
        file, to_string(saved), saved.kind,
        join(present, ", ", [](const Device& device) { return to_string(device); }),
        saved.kind == "cuda"
            ? fmt::format("; or open it without running it, with arch=\"{}\"", saved.architecture)
            : "");
  }
  const int current = backend_for(candidates[0].device).default_index();
  return std::ranges::min(candidates, {}, [&](const DeviceDescription& candidate) {
    const int index = candidate.device.index();
    return std::tuple(candidate.architecture != saved.architecture, index != saved.index,
                      candidate.name != saved.name, index != current);
  });
}

}  // namespace roost
