#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "roost/device.h"

namespace roost {

/// What the compiler made of a model. Sizes that vary are taken at the optimal shape.
struct Report {
  struct Segment {
    /// A kind of device, a framework such as "pytorch", or "custom" for registered kernels.
    std::string backend;
    Device device;
    /// The model's operators that run here, each once.
    std::vector<std::string> ops;
    /// Why the segment is on this device.
    std::string reason;
  };
  struct Copy {
    Device from;
    Device to;
    int64_t bytes = 0;
  };
  /// An operator that runs outside the target's back end.
  struct Fallback {
    std::string op;
    std::string backend;
    Device device;
    std::string reason;
    /// Whether `fallback_ops` asked for it.
    bool requested = false;
    bool operator==(const Fallback&) const = default;
  };

  std::vector<Segment> segments;
  std::vector<Copy> copies;
  int64_t kernel_count = 0;
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
  std::vector<Fallback> fallbacks;
  /// How many engines calls of an ONNX model have had compiled, because no earlier one could take them.
  int64_t variant_count = 0;
};

/// A table.
std::string to_string(const Report& report);

}  // namespace roost
