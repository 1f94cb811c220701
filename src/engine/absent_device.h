#pragma once

#include "roost/options.h"
#include "roost/report.h"

namespace roost {

/// The options to build with. If only a placeholder knows their device, as it does a DLA core, the fallback
/// device becomes the target. Throws DeviceError if there is none, or it is absent too.
CompileOptions avoid_absent_device(const CompileOptions& asked);

/// Marks all that runs on `used` as a fallback, unless that is the device that was asked for.
void note_absent_device(Report& report, const CompileOptions& asked, const Device& used);

}  // namespace roost
