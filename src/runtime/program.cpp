#include "runtime/program.h"

#include <algorithm>

#include "core/fail.h"

namespace roost {

Program::Program(Plan compiled_plan, const Target& target, const CompileOptions& options)
    : plan(std::move(compiled_plan)), device(target.device.device) {
  for (const Step& step : plan.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    executables.push_back(
        segment == nullptr ? nullptr
                           : backend_for(segment->device)
                                 .compile(*segment, plan.symbols, target.describe(segment->device), options));
  }
}

MemoryLayout Program::lay_out(std::span<const int64_t> symbols) const {
  MemoryLayout layout;
  layout.offsets.resize(plan.buffers.size());
  std::vector<int64_t> ends(plan.buffers.size());
  for (const ArenaSlot& slot : plan.arena) {
    const Buffer& buffer = plan.buffers[slot.buffer];
    int64_t& offset = layout.offsets[slot.buffer];
    for (const int below : slot.below) offset = std::max(offset, ends[below]);
    ends[slot.buffer] = offset + slot_bytes(buffer.bytes(symbols));
    int64_t& top = layout.workspace_offset[arena_of(buffer.device)];
    top = std::max(top, ends[slot.buffer]);
  }
  layout.bytes = layout.workspace_offset;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    if (!executables[step]) continue;
    const size_t arena = arena_of(std::get<Segment>(plan.steps[step]).device);
    layout.bytes[arena] = std::max(
        layout.bytes[arena], layout.workspace_offset[arena] + executables[step]->workspace_bytes(symbols));
  }
  return layout;
}

void Program::raise(const Fault& fault, std::string_view preface) const {
  const FaultSite& site = plan.fault_sites.at(fault.site - 1);
  fail<InputError>("{}{}: index {} is out of range for an axis of size {}", preface,
                   site.source.empty() ? "gather" : site.source, fault.value, to_string(site.extent));
}

}  // namespace roost
