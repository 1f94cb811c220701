#pragma once

#include <string>

#include "backends/opencl/api.h"
#include "roost/device.h"

namespace roost::opencl {

/// One device, ready for work. Its context is its own, so that no buffer can migrate to another device
/// unseen.
struct Hardware {
  Device device;
  cl_device_id id = nullptr;
  std::string name;
  /// Of OpenCL and of the driver.
  std::string version;
  int processors = 1;
  /// The largest work-group that the device's limits on work-items and local memory allow: a power of two.
  int most_threads = 1;
  size_t most_parameter_bytes = 0;
  bool has_float64 = false;
  bool rounds_division = false;
  Owned<cl_context> context;
  /// All of the device's work goes through it, in order.
  Owned<cl_command_queue> queue;
};

/// Over all platforms. Throws DeviceError if there is no loader.
int count_devices();

/// Opens the device at first use, for the life of the process. Throws DeviceError, with the reason, if it is
/// absent.
const Hardware& hardware(const Device& device);

/// The device's queue. Throws InputError for any stream but the default one.
cl_command_queue queue_for(const Hardware& hardware, Stream stream);

}  // namespace roost::opencl
