#include "roost/device.h"

#include <charconv>

#include "core/device_kinds.h"
#include "core/fail.h"
#include "roost/backends.h"

namespace roost {
namespace {

int parse_index(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) return Device::unspecified;
  const char* end = name.data() + name.size();
  int index = 0;
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
  if (error != std::errc() || stop != end || index < 0) {
    fail<DeviceError>("the device '{}' needs an index of 0 or more after the colon", name);
  }
  return index;
}

}  // namespace

Device::Device(std::string_view name) : Device(name.substr(0, name.find(':')), parse_index(name)) {}

Device::Device(std::string_view kind, int index) : kind_(canonical_kind(kind)), index_(index) {
  if (index < unspecified)
    fail<DeviceError>("a {} device needs an index of 0 or more, found {}", kind_, index);
  if (is_host() || kind_ == "meta") {
    if (index > 0) fail<DeviceError>("there is one {} device, so it cannot have the index {}", kind_, index);
    index_ = unspecified;
  }
}

Device Device::target() {
  Device device;
  device.kind_ = "target";
  return device;
}

std::optional<int> gpu_id(const Device& device) {
  if (device.kind() == "dla") return 0;
  if (device.kind() == "cuda" && device.index() != Device::unspecified) return device.index();
  return std::nullopt;
}

std::optional<int> dla_core(const Device& device) {
  if (device.kind() == "dla" && device.index() != Device::unspecified) return device.index();
  return std::nullopt;
}

std::string to_string(const Device& device) {
  return device.index() == Device::unspecified ? device.kind()
                                               : fmt::format("{}:{}", device.kind(), device.index());
}

}  // namespace roost
