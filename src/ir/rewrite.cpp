#include "ir/rewrite.h"

#include <algorithm>

#include "core/fail.h"
#include "core/overloaded.h"
#include "ir/operator_table.h"

namespace roost {
namespace {

bool attributes_are_static(const Operator& op) {
  return std::visit(
      Overloaded{
          [](const op::Input&) { return false; },
          [](const op::Call&) { return false; },
          [](const op::Control&) { return false; },
          [](const op::Seed&) { return false; },
          [](const op::Conv& conv) {
            return std::ranges::all_of(conv.window,
                                       [](const op::WindowAxis& axis) { return axis.before.is_constant(); });
          },
          [](const op::Iota& iota) { return iota.start.is_constant() && is_static(iota.steps); },
          [](const op::Slice& slice) { return slice.start.is_constant(); },
          [](const op::Attention& attention) { return attention.causal_offset.value_or(0).is_constant(); },
          [](const auto&) { return true; },
      },
      op);
}

}  // namespace

GraphBuilder builder_like(const Graph& graph) {
  GraphBuilder builder;
  for (const FactorPtr& symbol : graph.symbols) builder.symbol(symbol->name, symbol->range);
  for (const Requirement& requirement : graph.requirements) builder.require(requirement);
  return builder;
}

Graph rewrite(const Graph& graph, const RewriteRule& rule) {
  GraphBuilder builder = builder_like(graph);
  std::vector<Value> replacements;
  replacements.reserve(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    std::vector<Value> inputs;
    inputs.reserve(node->inputs.size());
    for (const Value input : node->inputs) inputs.push_back(replacements[input->id]);
    builder.set_source(node->source);
    builder.set_device(node->type.device);
    const Value replacement = rule(builder, *node, inputs);
    replacements.push_back(replacement != nullptr ? replacement : builder.add(node->op, std::move(inputs)));
  }
  for (const Output& output : graph.outputs) {
    const Value value = replacements[output.value->id];
    if (value->dtype() != output.value->dtype() || value->shape() != output.value->shape()) {
      fail("a pass changed the output '{}' from {} to {}", output.name, to_string(output.value->type),
           to_string(value->type));
    }
    builder.output(output.name, value, output.updates);
  }
  return std::move(builder).finish();
}

Uses::Uses(const Graph& graph) : readers_(graph.nodes.size()), is_output_(graph.nodes.size()) {
  for (const auto& node : graph.nodes) {
    for (const Value input : node->inputs) {
      std::vector<Value>& readers = readers_[input->id];
      if (readers.empty() || readers.back() != node.get()) readers.push_back(node.get());
    }
  }
  for (const Output& output : graph.outputs) is_output_[output.value->id] = true;
}

std::vector<bool> find_invariant_nodes(const Graph& graph) {
  std::vector<bool> invariant(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    invariant[node->id] =
        is_static(node->shape()) && attributes_are_static(node->op) &&
        std::ranges::all_of(node->inputs, [&](Value input) -> bool { return invariant[input->id]; });
  }
  return invariant;
}

std::vector<bool> find_generated_nodes(const Graph& graph) {
  constexpr int most_steps = 32;
  std::vector<int> steps(graph.nodes.size());
  std::vector<bool> generated(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    const auto* map = node->as<op::Map>();
    const bool cheap = node->is<op::Constant>() || node->is<op::Iota>() || is_view(*node) ||
                       (map != nullptr && !info(map->op).costly);
    int total = cheap ? 1 : most_steps;
    for (const Value input : node->inputs) total = std::min(total + steps[input->id], most_steps);
    steps[node->id] = total;
    generated[node->id] = total < most_steps;
  }
  return generated;
}

}  // namespace roost
