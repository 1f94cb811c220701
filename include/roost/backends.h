#pragma once

#include <optional>
#include <string>

#include "roost/device.h"

namespace roost {

/// Loads a back end from a shared library, for the life of the process, and returns its kind of device.
/// Any thread may call it, and again for the same library. Throws DeviceError if the library cannot be
/// loaded, was built against other headers, or brings a kind that has a back end already.
///
/// The libraries that ROOST_BACKENDS lists, with colons between them, are loaded when a kind is first missed.
std::string load_backend(const std::string& path);

/// The index of the GPU that a device is, or that manages it: GPU 0 for every DLA core.
/// To let a DLA core fall back to that GPU, name it as CompileOptions::fallback_device.
std::optional<int> gpu_id(const Device& device);
std::optional<int> dla_core(const Device& device);

}  // namespace roost
