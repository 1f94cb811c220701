#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "roost/device.h"

namespace roost {

/// What the compiler made of a model. Sizes that vary are taken at the optimal shape.
struct Report {
  struct Segment {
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

  std::vector<Segment> segments;
  std::vector<Copy> copies;
  int64_t kernel_count = 0;
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
};

/// A table.
std::string to_string(const Report& report);

}  // namespace roost
