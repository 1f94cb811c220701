#pragma once

#include <string>

#include "engine/file/record.h"

namespace roost {

/// Where an engine that was saved from `saved` goes if nobody says: to a device of the same kind, and by
/// preference of the same architecture, then index, then name. Throws DeviceError, naming `file`, if none is
/// here.
DeviceDescription choose_device(const DeviceRecord& saved, const std::string& file);

}  // namespace roost
