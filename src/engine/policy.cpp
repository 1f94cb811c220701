#include "engine/policy.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text.h"
#include "ir/rewrite.h"
#include "target/calls.h"

namespace roost {
namespace {

DeviceDescription describe(Device device, CompileOptions options) {
  Backend& backend = backend_for(device);
  if (device.index() == Device::unspecified) device = Device(device.kind(), backend.default_index());
  if (device.kind() != "cuda") options.arch.reset();
  return backend.describe(device, options);
}

void refuse(const std::vector<Report::Fallback>& fallbacks, std::string_view rule) {
  if (fallbacks.empty()) return;
  fail<UnsupportedError>("{}:\n  {}", rule, join(fallbacks, "\n  ", [](const Report::Fallback& fallback) {
                           return fmt::format("{} ({})", fallback.op, fallback.reason);
                         }));
}

}  // namespace

Target choose_target(const CompileOptions& options, bool is_dry_run) {
  if (options.threads < 0) fail<InputError>("threads must be 0 or more, found {}", options.threads);
  if (options.workspace_size && *options.workspace_size < 0)
    fail<InputError>("workspace_size must be 0 or more, found {}", *options.workspace_size);
  const Device device = options.device.value_or(options.arch ? Device("cuda") : Device());
  const Device second = options.fallback_device.value_or(Device());
  if (options.arch && device.kind() != "cuda" && second.kind() != "cuda") {
    fail<DeviceError>("arch=\"{}\" names a CUDA architecture, but the device is {}", *options.arch,
                      to_string(device));
  }
  Target target{describe(device, options), describe(Device(), options)};
  if (second.is_host() || device.is_host()) return target;
  try {
    target.second = describe(second, options);
  } catch (const DeviceError&) {
    if (!is_dry_run) throw;
    target.second = {.device = second, .name = to_string(second), .architecture = {}, .present = false};
  }
  if (target.second->device == target.device.device)
    fail<DeviceError>("the fallback device must be another than the target, but both are {}",
                      to_string(second));
  return target;
}

void check_fallback_ops(const Graph& graph, const CompileOptions& options) {
  if (options.fallback_ops.empty()) return;
  std::set<std::string> sources;
  for (const Value node : all_nodes(graph)) sources.insert(node->source);
  sources.erase("");
  for (const std::string& name : options.fallback_ops) {
    if (!sources.contains(name)) {
      fail<InputError>("fallback_ops: expected some of the model's operators ({}), found '{}'",
                       join(sources, ", "), name);
    }
  }
}

void check_fallbacks(const std::vector<Report::Fallback>& fallbacks, const CompileOptions& options,
                     bool is_dry_run) {
  if (options.require_full_compilation)
    refuse(fallbacks, "require_full_compilation is set, but these operators would fall back");
  if (!options.arch || is_dry_run) return;
  std::vector<Report::Fallback> unasked = fallbacks;
  std::erase_if(unasked, [](const Report::Fallback& fallback) {
    return fallback.requested || find_framework(fallback.backend) == nullptr;
  });
  refuse(unasked,
         "an engine for hardware elsewhere may lack PyTorch there, so name these in fallback_ops to run them "
         "in it");
}

}  // namespace roost
