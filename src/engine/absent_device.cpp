#include "engine/absent_device.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "engine/policy.h"
#include "target/registry.h"

namespace roost {
namespace {

std::string absence_of(const Device& device) {
  return fmt::format("there is no back end for {}", to_string(device));
}

}  // namespace

CompileOptions avoid_absent_device(const CompileOptions& asked) {
  if (!asked.device || !is_placeholder(backend_for(*asked.device))) return asked;
  if (!asked.fallback_device) {
    Placeholder::fail_absent(
        *asked.device, ", or let its GPU run the model with allow_gpu_fallback (in C++, fallback_device)");
  }
  if (asked.require_full_compilation) {
    fail<UnsupportedError>("require_full_compilation is set, but every operator would fall back: {}",
                           absence_of(*asked.device));
  }
  CompileOptions options = asked;
  options.device = std::exchange(options.fallback_device, std::nullopt);
  try {
    choose_target(options, false);
  } catch (const DeviceError& error) {
    fail<DeviceError>("{}, and its fallback fails: {}", absence_of(*asked.device), error.what());
  }
  return options;
}

void note_absent_device(Report& report, const CompileOptions& asked, const Device& used) {
  if (!asked.device || asked.device->kind() == used.kind()) return;
  for (Report::Segment& segment : report.segments) {
    if (segment.backend != used.kind()) continue;
    segment.reason = fmt::format("{}, so it falls back to {}", absence_of(*asked.device), to_string(used));
    for (const std::string& op : segment.ops) {
      const Report::Fallback fallback{op, segment.backend, used, segment.reason};
      if (std::ranges::count(report.fallbacks, fallback) == 0) report.fallbacks.push_back(fallback);
    }
  }
}

}  // namespace roost
