#include "passes/partition.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/rewrite.h"
#include "passes/partition/cost.h"
#include "passes/partition/min_cut.h"
#include "target/calls.h"
#include "target/plan.h"

namespace roost {
namespace {

bool only_holds_data(const Node& node) {
  return node.is<op::Input>() || node.is<op::Weight>() || node.is<op::Literal>() || node.is<op::Transfer>();
}

std::optional<std::string> refusal(const Node& node, const DeviceDescription& description) {
  const Backend& backend = backend_for(description.device);
  std::optional<std::string> reason = backend.refusal(node, description);
  if (!reason && (node.is<op::Sort>() || node.is<op::Scatter>()) && !backend.sorts_and_scatters())
    return description.device.kind() + " neither sorts nor scatters";
  return reason;
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, const Target& target, std::span<const std::string> fallback_ops)
      : graph_(graph),
        target_(target),
        fallback_ops_(fallback_ops),
        invariant_(find_invariant_nodes(graph)),
        generated_(find_generated_nodes(graph)),
        result_{target.device.device, {}, {}} {}

  Partition run() && {
    for (const auto& node : graph_.nodes) result_.nodes.push_back(assign(*node));
    const auto is_away = [&](const Report::Fallback& fallback) { return fallback.device != result_.target; };
    if (std::ranges::any_of(result_.fallbacks, is_away)) save_copies();
    return std::move(result_);
  }

 private:
  Assignment assign(const Node& node) {
    if (node.is<op::Result>()) return result_.nodes[node.inputs[0]->id];
    if (node.is<op::Call>()) return assign_and_note_call(node);

    Assignment assignment{node.type.device == Device::target() ? result_.target : node.type.device};
    if (!assignment.device.is_host() && !only_holds_data(node)) {
      const bool requested = std::ranges::count(fallback_ops_, node.source) > 0;
      const auto reason = requested ? "named in fallback_ops" : refusal(node, target_.device);
      assignment.is_refused = reason.has_value();
      // What depends only on weights is computed once, ahead of any call.
      if (reason && !invariant_[node.id]) {
        assignment.device = target_.fallback().device;
        note({node.source.empty() ? to_string(node) : node.source, assignment.device.kind(),
              assignment.device, *reason, requested});
      }
    }
    const auto is_remade = [&](Value input) { return result_.nodes[input->id].is_remade; };
    assignment.is_remade = invariant_[node.id] || (generated_[node.id] && !assignment.is_refused &&
                                                   std::ranges::all_of(node.inputs, is_remade));
    return assignment;
  }

  Assignment assign_and_note_call(const Node& node) {
    const op::Call& call = *node.as<op::Call>();
    const std::string& name = node.source.empty() ? call.name : node.source;
    Assignment assignment = assign_call(node, target_);
    if (!assignment.has_kernel) {
      note({name, call.framework, assignment.device, call.reason, call.requested});
    } else if (assignment.device != result_.target && !node.type.device.is_host()) {
      note({name, "custom", assignment.device, "no kernel is registered for " + result_.target.kind()});
    }
    return assignment;
  }

  void note(Report::Fallback fallback) {
    if (std::ranges::count(result_.fallbacks, fallback) == 0)
      result_.fallbacks.push_back(std::move(fallback));
  }

  /// Moves the nodes off the target that make the cheapest cut. The source's side is away from the target.
  void save_copies() {
    const std::vector<int64_t> symbols = optimal_symbols(graph_.symbols);
    const Uses uses(graph_);
    MinCut cut;
    std::vector<int> vertices;
    for (const auto& node : graph_.nodes) {
      const Assignment& assignment = result_.nodes[node->id];
      if (assignment.device != result_.target) {
        vertices.push_back(MinCut::source);
      } else if (assignment.is_remade || node->is<op::Input>() || node->is<op::Call>() ||
                 node->is<op::Result>()) {
        vertices.push_back(MinCut::sink);
      } else {
        vertices.push_back(cut.add_vertex());
        cut.add_edge(vertices.back(), MinCut::sink, fallback_cost(*node, symbols));
      }
    }
    for (const auto& node : graph_.nodes) {
      if (result_.nodes[node->id].is_remade) continue;
      std::vector<int> holders{vertices[node->id]};
      for (const Value reader : uses.readers(node.get())) holders.push_back(vertices[reader->id]);
      if (uses.is_output(node.get()))
        holders.push_back(node->type.device.is_host() ? MinCut::source : MinCut::sink);
      cut.add_group(holders, copy_cost(*node, symbols));
    }
    const std::vector<bool> is_away = std::move(cut).solve();
    for (size_t id = 0; id < vertices.size(); ++id) {
      if (vertices[id] != MinCut::source && is_away[vertices[id]])
        result_.nodes[id].device = target_.fallback().device;
    }
  }

  const Graph& graph_;
  const Target& target_;
  std::span<const std::string> fallback_ops_;
  std::vector<bool> invariant_;
  std::vector<bool> generated_;
  Partition result_;
};

}  // namespace

Assignment assign_call(const Node& node, const Target& target) {
  const op::Call& call = *node.as<op::Call>();
  std::vector<const DeviceDescription*> places{&target.device, &target.fallback(), &target.host};
  if (node.type.device.is_host()) places = {&target.host};
  const Framework* framework = find_framework(call.framework);
  for (const DeviceDescription* place : places) {
    if (!call.requested && find_kernel(call.name, place->device.kind()))
      return {.device = place->device, .has_kernel = true};
  }
  for (const DeviceDescription* place : places) {
    if (framework != nullptr && (place->device.is_host() || framework->has_device(*place)))
      return {place->device};
  }
  fail<UnsupportedError>("the operator {} needs {}a kernel for {} or the CPU, but none is registered",
                         call.name, call.framework.empty() ? "" : call.framework + " or ",
                         target.device.device.kind());
}

Partition partition(const Graph& graph, const Target& target, std::span<const std::string> fallback_ops) {
  return Partitioner(graph, target, fallback_ops).run();
}

}  // namespace roost
