#pragma once

namespace roost::cuda {

/// Ways to isolate a fault or study the tuner, read from ROOST_CUDA, a comma-separated list of the names
/// below.
struct Switches {
  bool graphs = true;            ///< "no-graphs"
  bool dependent_launch = true;  ///< "no-overlap"
  bool hopper_kernels = true;    ///< "no-hopper"
  bool tuning = true;            ///< "no-tuning"
  bool wide_search = false;      ///< "wide-search"
  bool strict = false;           ///< "strict": check every candidate, and fail if one disagrees
  bool log = false;              ///< "log"
};

/// Reads the variable afresh. Throws InputError for an unknown name.
Switches read_switches();

}  // namespace roost::cuda
