#include "core/device_kinds.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <mutex>
#include <vector>

#include "core/fail.h"
#include "core/text.h"

namespace roost {
namespace {

constexpr std::array<std::string_view, 6> built_in_kinds{"cpu", "cuda", "opencl", "dla", "npu", "meta"};
/// PyTorch's other kinds. A checkpoint may have been saved on one, so they can be named.
constexpr std::array<std::string_view, 9> foreign_kinds{"mps",  "xpu", "xla",  "hpu",          "mtia",
                                                        "maia", "mlu", "musa", "privateuseone"};
/// These mean something else in a device's name, in a graph or in a report.
constexpr std::array<std::string_view, 5> reserved_names{"gpu", "meta", "target", "custom", "pytorch"};

struct Kinds {
  std::mutex mutex;
  std::vector<std::string> names{built_in_kinds.begin(), built_in_kinds.end()};
  std::atomic<void (*)()> discover = nullptr;
};

// Never destroyed: devices are named until the process ends.
Kinds& kinds() {
  static auto* all = new Kinds;
  return *all;
}

std::vector<std::string> known_kinds() {
  const std::lock_guard lock(kinds().mutex);
  return kinds().names;
}

bool contains(const auto& names, std::string_view name) { return std::ranges::count(names, name) > 0; }

}  // namespace

void add_device_kind(const std::string& kind) {
  if (kind.empty() || kind.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos ||
      contains(reserved_names, kind)) {
    fail<DeviceError>("a kind of device is made of a-z, 0-9 and _, and is none of {}; found '{}'",
                      join(reserved_names, ", "), kind);
  }
  const std::lock_guard lock(kinds().mutex);
  if (!contains(kinds().names, kind)) kinds().names.push_back(kind);
}

void on_unknown_device_kind(void (*discover)()) { kinds().discover = discover; }

std::string canonical_kind(std::string_view name) {
  std::string kind(name);
  std::ranges::transform(kind, kind.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (kind == "gpu") return "cuda";
  if (contains(built_in_kinds, kind) || contains(foreign_kinds, kind) || contains(known_kinds(), kind))
    return kind;
  if (const auto discover = kinds().discover.load()) discover();
  if (const std::vector<std::string> known = known_kinds(); !contains(known, kind))
    fail<DeviceError>("unknown kind of device '{}': expected one of {}", name, join(known, ", "));
  return kind;
}

}  // namespace roost
