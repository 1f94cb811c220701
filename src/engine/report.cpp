#include "engine/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "runtime/weight_store.h"

namespace roost {
namespace {

Report::Segment summarize(const Segment& segment, const Device& target) {
  Report::Segment summary{
      segment.device.kind(),
      segment.device,
      {},
      segment.device == target ? "the target device" : "the model moves these values to the host"};
  for (const Kernel& kernel : segment.kernels) {
    for (const std::string& source : kernel.sources) {
      if (std::ranges::count(summary.ops, source) == 0) summary.ops.push_back(source);
    }
  }
  return summary;
}

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.2f} MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

Report make_report(const Program& program) {
  const Plan& plan = program.plan;
  const std::vector<int64_t> symbols = optimal_symbols(plan.symbols);
  Report report;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (const auto* transfer = std::get_if<TransferStep>(&plan.steps[i])) {
      const Buffer& from = plan.buffers[transfer->from];
      report.copies.push_back({from.device, plan.buffers[transfer->to].device, from.bytes(symbols)});
    } else {
      report.segments.push_back(summarize(std::get<Segment>(plan.steps[i]), program.device));
      report.kernel_count += program.executables[i]->kernel_count(symbols);
    }
  }
  report.weight_bytes = WeightStore::bytes_needed(plan);
  for (const int64_t bytes : program.lay_out(symbols).bytes) report.arena_bytes += bytes;
  return report;
}

std::string to_string(const Report& report) {
  constexpr std::string_view row = "{:<8} {:<9} {:<8} {:<18} {}\n";
  std::string text = fmt::format(row, "segment", "back end", "device", "reason", "operators");
  for (size_t i = 0; i < report.segments.size(); ++i) {
    const Report::Segment& segment = report.segments[i];
    text += fmt::format(row, i, segment.backend, to_string(segment.device), segment.reason,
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
