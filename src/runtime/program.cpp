#include "runtime/program.h"

#include <algorithm>

#include "core/fail.h"
#include "runtime/call_segment.h"

namespace roost {

Program::Program(Plan uncompiled_plan, const Target& target)
    : plan(std::move(uncompiled_plan)),
      device(target.device.device),
      fallback_device(target.fallback().device),
      executables(plan.steps.size()) {}

Program::Program(Plan compiled_plan, const Target& target, const CompileOptions& options)
    : Program(std::move(compiled_plan), target) {
  workspace_limit = options.workspace_size;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    if (const auto* calls = std::get_if<CallSegment>(&plan.steps[step])) {
      executables[step] = compile_calls(*calls, plan);
    } else if (const auto* segment = std::get_if<Segment>(&plan.steps[step])) {
      executables[step] = backend_for(segment->device)
                              .compile(*segment, plan.symbols, target.describe(segment->device), options);
    }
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
    const Device& where = *device_of(plan.steps[step]);
    const int64_t scratch = executables[step]->workspace_bytes(symbols);
    if (workspace_limit && scratch > *workspace_limit) {
      fail<InputError>("workspace_size is {} bytes, but the kernels on {} need {}{}", *workspace_limit,
                       to_string(where), scratch, symbols.empty() ? "" : " at this shape");
    }
    const size_t arena = arena_of(where);
    layout.bytes[arena] = std::max(layout.bytes[arena], layout.workspace_offset[arena] + scratch);
  }
  return layout;
}

void Program::raise(const Fault& fault, std::string_view preface) const {
  const FaultSite& site = plan.fault_sites.at(fault.site - 1);
  fail<InputError>("{}{}: index {} is out of range for an axis of size {}", preface,
                   site.source.empty() ? "gather" : site.source, fault.value, to_string(site.extent));
}

}  // namespace roost
