#include "engine/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace roost {
namespace {

/// With each operator as often as it occurs.
Report::Segment list_work(const Step& step) {
  Report::Segment summary{device_of(step)->kind(), *device_of(step), {}, {}};
  if (const auto* calls = std::get_if<CallSegment>(&step)) {
    summary.backend = calls->framework().empty() ? "custom" : calls->framework();
    for (const BoundCall& call : calls->calls) summary.ops.push_back(call.source);
  } else {
    for (const Kernel& kernel : std::get<Segment>(step).kernels)
      summary.ops.insert(summary.ops.end(), kernel.sources.begin(), kernel.sources.end());
  }
  return summary;
}

std::vector<std::string> each_once(const std::vector<std::string>& texts) {
  std::vector<std::string> distinct;
  for (const std::string& text : texts) {
    if (std::ranges::count(distinct, text) == 0) distinct.push_back(text);
  }
  return distinct;
}

std::string reason_for(const Report::Segment& segment, const Device& target,
                       const std::vector<Report::Fallback>& fallbacks) {
  std::vector<std::string> reasons;
  bool has_company = false;
  for (const Report::Fallback& fallback : fallbacks) {
    if (fallback.device != segment.device) continue;
    has_company = true;
    if (fallback.backend == segment.backend && std::ranges::count(segment.ops, fallback.op) > 0)
      reasons.push_back(fallback.reason);
  }
  if (!reasons.empty()) return join(each_once(reasons), "; ");
  if (segment.backend == "custom") return "a registered kernel";
  if (segment.device == target) return "the target device";
  return has_company ? "its data is here, and copies would cost more"
                     : "the model moves these values to the host";
}

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.2f} MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

void add_to_report(Report& report, const Script& script) {
  constexpr std::string_view directed =
      "the host directs control flow, sizes that depend on data, sequences and strings";
  for (const Script::Step& step : script.steps) {
    if (step.stage >= 0) continue;
    auto segment = std::ranges::find(report.segments, "host", &Report::Segment::backend);
    if (segment == report.segments.end())
      segment = report.segments.insert(segment, {"host", Device(), {}, std::string(directed)});
    const std::string& name = step.source.empty() ? step.control.name : step.source;
    if (std::ranges::count(segment->ops, name) == 0) segment->ops.push_back(name);
    for (const Script& body : step.bodies) add_to_report(report, body);
  }
}

void add_to_report(Report& report, const Program& program, const std::vector<Report::Fallback>& fallbacks) {
  const Plan& plan = program.plan;
  const std::vector<int64_t> symbols = optimal_symbols(plan.symbols);

  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (const auto* transfer = std::get_if<TransferStep>(&plan.steps[i])) {
      const Buffer& from = plan.buffers[transfer->from];
      report.copies.push_back({from.device, plan.buffers[transfer->to].device, from.bytes(symbols)});
    } else {
      Report::Segment& segment = report.segments.emplace_back(list_work(plan.steps[i]));
      segment.ops = each_once(segment.ops);
      segment.reason = reason_for(segment, program.device, fallbacks);
      report.kernel_count += program.executables[i] ? program.executables[i]->kernel_count(symbols)
                                                    : std::ssize(list_accesses(plan.steps[i]));
    }
  }

  for (const Report::Fallback& fallback : fallbacks) {
    if (std::ranges::count(report.fallbacks, fallback) == 0) report.fallbacks.push_back(fallback);
  }
  for (const int64_t bytes : program.lay_out(symbols).bytes) report.arena_bytes += bytes;
}

std::string to_string(const Report& report) {
  constexpr std::string_view row = "{:<8} {:<9} {:<9} {:<{}}  {}\n";
  size_t width = std::string_view("reason").size();
  for (const Report::Segment& segment : report.segments) width = std::max(width, segment.reason.size());
  std::string text = fmt::format(row, "segment", "back end", "device", "reason", width, "operators");
  for (size_t i = 0; i < report.segments.size(); ++i) {
    const Report::Segment& segment = report.segments[i];
    text += fmt::format(row, i, segment.backend, to_string(segment.device), segment.reason, width,
                        join(segment.ops, ", "));
  }
  for (const Report::Copy& copy : report.copies) {
    text +=
        fmt::format("copy of {} bytes from {} to {}\n", copy.bytes, to_string(copy.from), to_string(copy.to));
  }
  return text + fmt::format("{} kernels, {} of weights, {} of arena", report.kernel_count,
                            mebibytes(report.weight_bytes), mebibytes(report.arena_bytes));
}

}  // namespace roost
