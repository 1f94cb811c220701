#include "frontend/aten/lower.h"

#include <algorithm>

#include "frontend/aten/assumptions.h"
#include "frontend/aten/table.h"
#include "frontend/aten/translator.h"
#include "roost/error.h"

namespace roost::aten {
namespace {

Ranges declared_ranges(const Program& program) {
  Ranges ranges;
  for (const auto& [name, symbol] : program.symbols) ranges.emplace(symbol.label, symbol.range);
  return ranges;
}

std::optional<Stretch> stretch_in(const Program& program, const Truth& condition) {
  const auto is_measured = [&](const Factor& factor) {
    const auto has_label = [&](const auto& entry) { return entry.second.label == factor.name; };
    return factor.kind == Factor::Kind::Symbol && std::ranges::none_of(program.symbols, has_label);
  };
  if (condition.value.contains(is_measured)) return std::nullopt;
  return stretch_where(condition, [&](const std::string& label) {
    const auto has_label = [&](const auto& entry) { return entry.second.label == label; };
    return std::ranges::find_if(program.symbols, has_label)->second.traced;
  });
}

void narrow(Ranges& ranges, const Program& program, const std::vector<Truth>& conditions) {
  for (const Truth& condition : conditions) {
    const std::optional<Stretch> stretch = stretch_in(program, condition);
    if (!stretch) continue;
    SizeRange& range = ranges.at(stretch->symbol);
    range.min = std::max(range.min, stretch->min);
    range.max = std::min(range.max, stretch->max);
    range.opt = std::clamp(range.opt, range.min, range.max);
  }
}

}  // namespace

bool has_lowering(std::string_view target) { return find_lowering(operator_name(target)) != nullptr; }

Ranges traced_ranges(const Program& program) {
  Ranges ranges = declared_ranges(program);
  Workspace declared(ranges);
  narrow(ranges, program, Translator(declared, program).guards());

  // The recorded shapes were simplified for the traced sizes, and the model may have read them.
  Workspace guarded(ranges);
  Translator translator(guarded, program);
  translator.translate();
  std::vector<Truth> conditions = translator.shape_agreements();
  const Graph graph = std::move(guarded.builder).finish();
  std::ranges::transform(graph.requirements, std::back_inserter(conditions), meets);
  narrow(ranges, program, conditions);
  return ranges;
}

bool lower_alike(const Program& first, const Program& second, const Ranges& ranges) {
  // A builder makes equal nodes once, so equal computations end in the same node.
  Workspace workspace(ranges);
  const std::vector<Value> expected = Translator(workspace, second).translate();
  try {
    return Translator(workspace, first).translate() == expected;
  } catch (const FormatError&) {
    return false;
  }
}

Graph lower(const Program& program) {
  Workspace workspace(declared_ranges(program));
  Translator translator(workspace, program);
  const std::vector<Value> values = translator.translate();
  for (const std::vector<Truth>& conditions : {translator.guards(), translator.shape_agreements()}) {
    for (const Truth& condition : conditions) {
      if (!stretch_in(program, condition)) workspace.builder.require(condition.requirement());
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    workspace.builder.output(program.sinks[i].label, values[i], program.sinks[i].updates);
  }
  return std::move(workspace.builder).finish();
}

}  // namespace roost::aten
