#pragma once

#include <string>
#include <string_view>

namespace roost {

/// Lets Device parse `kind`. Throws DeviceError unless it is a name in lower case that a back end may take.
void add_device_kind(const std::string& kind);

/// `discover` runs, and may add kinds, before Device gives up on a name.
void on_unknown_device_kind(void (*discover)());

/// The kind that `name` means, in any letter case. Throws DeviceError if there is none.
std::string canonical_kind(std::string_view name);

}  // namespace roost
