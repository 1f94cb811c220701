#include "backends/cuda/switches.h"

#include <cstdlib>
#include <map>
#include <sstream>

#include "core/fail.h"
#include "core/text.h"

namespace roost::cuda {

Switches read_switches() {
  const std::map<std::string, bool Switches::*> flags{{"no-graphs", &Switches::graphs},
                                                      {"no-overlap", &Switches::dependent_launch},
                                                      {"no-hopper", &Switches::hopper_kernels},
                                                      {"no-tuning", &Switches::tuning},
                                                      {"wide-search", &Switches::wide_search},
                                                      {"strict", &Switches::strict},
                                                      {"log", &Switches::log}};
  const char* setting = std::getenv("ROOST_CUDA");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream names(setting != nullptr ? setting : "");
  Switches switches;
  for (std::string name; std::getline(names, name, ',');) {
    const auto flag = flags.find(name);
    if (flag == flags.end()) {
      fail<InputError>("ROOST_CUDA: expected names among {}, found '{}'",
                       join(flags, ", ", [](const auto& entry) { return entry.first; }), name);
    }
    switches.*flag->second = !(Switches().*flag->second);
  }
  return switches;
}

}  // namespace roost::cuda
