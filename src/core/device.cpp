#include "roost/device.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "core/fail.h"
#include "core/text.h"

namespace roost {
namespace {

constexpr std::array<std::string_view, 6> kinds{"cpu", "cuda", "opencl", "dla", "npu", "meta"};

std::string canonical_kind(std::string_view name) {
  std::string kind(name);
  std::ranges::transform(kind, kind.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (kind == "gpu") return "cuda";
  if (std::ranges::find(kinds, kind) == kinds.end()) {
    fail<DeviceError>("unknown kind of device '{}': expected one of {}", name, join(kinds, ", "));
  }
  return kind;
}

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

std::string to_string(const Device& device) {
  return device.index() == Device::unspecified ? device.kind()
                                               : fmt::format("{}:{}", device.kind(), device.index());
}

}  // namespace roost
