#include "ir/verify.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "ir/infer.h"

namespace roost {
namespace {

bool is_among_first(const Graph& graph, Value value, size_t count) {
  return value != nullptr && static_cast<size_t>(value->id) < count && graph.nodes[value->id].get() == value;
}

void verify_output(const Graph& graph, const Output& output) {
  if (!is_among_first(graph, output.value, graph.nodes.size())) {
    fail<FormatError>("the output '{}' is not a value of the graph", output.name);
  }
  if (!output.updates) return;
  const bool fits = std::ranges::any_of(graph.inputs, [&](Value input) {
    return input->as<op::Input>()->name == *output.updates && input->dtype() == output.value->dtype() &&
           input->shape() == output.value->shape();
  });
  if (!fits) {
    fail<FormatError>("the output '{}' updates '{}', but no input of that name is a {}", output.name,
                      *output.updates, to_string(output.value->type));
  }
}

}  // namespace

void verify(const Graph& graph) {
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = *graph.nodes[position];
    const auto comes_before = [&](Value input) { return is_among_first(graph, input, position); };
    if (static_cast<size_t>(node.id) != position || !std::ranges::all_of(node.inputs, comes_before)) {
      fail<FormatError>("node {} is out of order", position);
    }
    const Type expected = infer_type(node.op, node.inputs, node.type.device);
    if (expected != node.type)
      fail<FormatError>("{}: expected the type {}", to_string(node), to_string(expected));
  }
  std::set<std::string_view> names;
  for (const Output& output : graph.outputs) {
    verify_output(graph, output);
    if (!names.insert(output.name).second) fail<FormatError>("two outputs are named '{}'", output.name);
  }
}

void verify_placement(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (node->type.device == Device::target()) fail<DeviceError>("{} has not been placed", to_string(*node));
    for (const Value input : node->inputs) {
      if (input->type.device != node->type.device && !node->is<op::Transfer>()) {
        fail<DeviceError>("{} reads a value on {}", to_string(*node), to_string(input->type.device));
      }
    }
  }
}

}  // namespace roost
