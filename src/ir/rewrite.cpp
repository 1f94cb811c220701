#include "ir/rewrite.h"

#include <algorithm>

#include "core/fail.h"
#include "core/overloaded.h"
#include "ir/operator_table.h"

namespace roost {
namespace {

void collect_sizes(const op::CallArgument& argument, Shape& sizes) {
  if (const auto* size = std::get_if<Size>(&argument.held)) sizes.push_back(*size);
  if (const auto* list = std::get_if<std::vector<op::CallArgument>>(&argument.held)) {
    for (const op::CallArgument& element : *list) collect_sizes(element, sizes);
  }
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

Graph copy_of(const Graph& graph) {
  Graph copy{{}, graph.inputs, graph.outputs, graph.symbols, graph.requirements, graph.other_names};
  const auto redirect = [&](Value& value) { value = copy.nodes[value->id].get(); };
  for (const auto& node : graph.nodes)
    std::ranges::for_each(copy.nodes.emplace_back(std::make_unique<Node>(*node))->inputs, redirect);
  std::ranges::for_each(copy.inputs, redirect);
  std::ranges::for_each(copy.outputs, redirect, &Output::value);
  return copy;
}

std::vector<Value> all_nodes(const Graph& graph) {
  std::vector<Value> nodes;
  for (std::vector<const Graph*> pending{&graph}; !pending.empty();) {
    const Graph& next = *pending.back();
    pending.pop_back();
    for (const auto& node : next.nodes) {
      nodes.push_back(node.get());
      if (const auto* control = node->as<op::Control>()) {
        for (const auto& body : control->bodies) pending.push_back(body.get());
      }
    }
  }
  return nodes;
}

bool has_source(const Graph& graph, std::string_view source) {
  return std::ranges::count(all_nodes(graph), source, &Node::source) > 0;
}

Shape sizes_of(const Node& node) {
  Shape sizes = node.shape();
  const auto add = [&](const Shape& more) { sizes.insert(sizes.end(), more.begin(), more.end()); };
  std::visit(
      Overloaded{
          [&](const op::Iota& iota) {
            sizes.push_back(iota.start);
            add(iota.steps);
          },
          [&](const op::Slice& slice) { sizes.push_back(slice.start); },
          [&](const op::Attention& attention) { sizes.push_back(attention.causal_offset.value_or(0)); },
          [&](const op::Conv& conv) {
            for (const op::WindowAxis& axis : conv.window) sizes.push_back(axis.before);
          },
          [&](const op::Call& call) {
            for (const auto& entry : call.arguments) collect_sizes(entry.second, sizes);
            for (const op::CallResult& result : call.results) add(result.shape);
            for (const op::CallIndex& index : call.indices) sizes.push_back(index.extent);
          },
          [](const auto&) {},
      },
      node.op);
  return sizes;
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
        !node->is<op::Input>() && !node->is<op::Seed>() && !node->is<op::Call>() &&
        !node->is<op::Control>() &&
        std::ranges::all_of(node->inputs, [&](Value input) -> bool { return invariant[input->id]; }) &&
        is_static(sizes_of(*node));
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
