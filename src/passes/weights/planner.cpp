#include "passes/weights/planner.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/fail.h"
#include "core/text.h"
#include "ir/rewrite.h"
#include "target/mover.h"
#include "target/plan.h"

namespace roost {
namespace {

using Origin = WeightProgram::Origin;
using Piece = WeightProgram::Piece;

/// A copy up to this size stays on the device that computes with it, which spares each refit a wait.
constexpr int64_t small_copy_bytes = 1 << 16;

bool is_stored(const Node& node) { return node.is<op::Weight>() || node.is<op::Literal>(); }

/// By id, which is an order that they can be computed in.
std::map<int, Value> ancestors_of(Value result) {
  std::map<int, Value> ancestors;
  for (std::vector<Value> pending{result}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (ancestors.emplace(node->id, node).second)
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return ancestors;
}

/// The graph that computes `result`, with an input for each of the nodes that it adds to `stored`.
Graph extract(Value result, std::vector<Value>& stored) {
  std::map<int, Value> copies = ancestors_of(result);
  GraphBuilder builder;
  for (auto& entry : copies) {
    const Node& node = *entry.second;
    builder.set_device(node.type.device);
    builder.set_source(is_stored(node) ? "" : node.source);
    if (is_stored(node)) {
      entry.second = builder.input(std::to_string(stored.size()), node.dtype(), node.shape());
      stored.push_back(&node);
    } else {
      std::vector<Value> inputs;
      for (const Value input : node.inputs) inputs.push_back(copies.at(input->id));
      entry.second = builder.add(node.op, std::move(inputs));
    }
  }
  builder.output("weight", copies.at(result->id));
  return std::move(builder).finish();
}

Region without_repeats(Region region) {
  std::erase_if(region.axes, [](const CopyAxis& axis) { return axis.from_stride == 0; });
  region.axes = in_storage_order(std::move(region.axes));
  return region;
}

}  // namespace

WeightPlanner::WeightPlanner(const Graph& portable) {
  std::map<std::string_view, const op::Weight*> by_name;
  for (const Value node : all_nodes(portable)) {
    const auto* weight = node->as<op::Weight>();
    if (weight == nullptr) continue;
    if (*by_name.emplace(weight->name, weight).first->second != *weight)
      fail<FormatError>("the weight '{}' has two different types", weight->name);
    if (weight->dtype == DType::String)
      fail<UnsupportedError>("the weight '{}' holds strings, which only a literal can", weight->name);
  }
  for (const auto& [name, weight] : by_name) {
    weights_.emplace(name, program_.origins.size());
    program_.origins.push_back({weight->name, weight->dtype, evaluate(weight->shape, {}), weight->dtype});
  }
  program_.weight_count = by_name.size();
  readers_.resize(by_name.size());
}

void WeightPlanner::note_reader(size_t weight, DType taken_as, const Device& device) {
  Origin& origin = program_.origins[weight];
  std::set<DType>& dtypes = readers_[weight].dtypes;
  if (dtypes.empty()) origin.device = device;
  const bool rounds =
      is_float(origin.dtype) && is_float(taken_as) && !converts_exactly(origin.dtype, taken_as);
  dtypes.insert(rounds ? taken_as : origin.dtype);
}

size_t WeightPlanner::add_literal(const Tensor& tensor) {
  const std::string key(static_cast<const char*>(tensor.data()), std::min<int64_t>(tensor.byte_count(), 256));
  for (auto [entry, end] = literals_.equal_range(key); entry != end; ++entry) {
    if (op::Literal{program_.origins[entry->second].literal} == op::Literal{tensor}) return entry->second;
  }
  program_.origins.push_back({.name = {},
                              .dtype = tensor.dtype(),
                              .shape = tensor.shape(),
                              .canonical = tensor.dtype(),
                              .literal = tensor});
  return literals_.emplace(key, program_.origins.size() - 1)->second;
}

size_t WeightPlanner::add_result(Value node) {
  std::vector<Value> stored;
  Graph graph = extract(node, stored);
  Origin origin{{}, node->dtype(), evaluate(node->shape(), {}), node->dtype()};
  const Uses uses(graph);
  std::vector<std::string_view> names;
  for (size_t i = 0; i < stored.size(); ++i) {
    const size_t operand = origin.operands.emplace_back(origin_of(stored[i]));
    if (operand >= program_.weight_count) continue;
    names.push_back(stored[i]->as<op::Weight>()->name);

    for (const Value reader : uses.readers(graph.inputs[i]))
      note_reader(operand, (reader->is(MapOp::Cast) ? reader : stored[i])->dtype(), stored[i]->type.device);
  }
  origin.name = join(names, "', '");
  const auto [known_graph, is_new_graph] = graphs_.emplace(to_string(graph), program_.graphs.size());
  if (is_new_graph) program_.graphs.push_back(std::move(graph));
  origin.graph = static_cast<int>(known_graph->second);

  const std::string operands =
      join(origin.operands, " ", [](size_t operand) { return std::to_string(operand); });
  const auto [known, is_new] =
      results_.emplace(fmt::format("{}: {}", origin.graph, operands), program_.origins.size());
  if (is_new) program_.origins.push_back(std::move(origin));
  return known->second;
}

size_t WeightPlanner::origin_of(Value node) {
  if (const auto* weight = node->as<op::Weight>()) return weights_.at(weight->name);
  if (const auto known = by_node_.find(node); known != by_node_.end()) return known->second;
  size_t origin = 0;
  if (const auto* literal = node->as<op::Literal>()) {
    origin = add_literal(literal->tensor);
  } else if (const auto* constant = node->as<op::Constant>()) {
    origin = add_literal(Tensor::of(node->dtype(), {}, {&constant->value, 1}));
  } else {
    origin = add_result(node);
  }
  return by_node_[node] = origin;
}

std::string WeightPlanner::store(const Layout& layout, const Device& device, int64_t bytes) {
  std::string key = fmt::format("{} {}", to_string(device), bytes);
  for (const Part& part : layout) {
    key += fmt::format(";{} {} {} {}", origin_of(part.source), static_cast<int>(part.dtype), part.region.to,
                       part.region.from);
    for (const CopyAxis& axis : part.region.axes)
      key += fmt::format(" {} {} {}", axis.extent, axis.to_stride, axis.from_stride);
  }
  const auto [known, is_new] = slots_.emplace(std::move(key), program_.slots.size());
  if (is_new) {
    program_.slots.push_back({device, bytes});
    program_.call_bytes += slot_bytes(bytes);
    for (const Part& part : layout) {
      const size_t index = origin_of(part.source);
      Origin& origin = program_.origins[index];
      if (index < program_.weight_count) {
        note_reader(index, part.dtype, device);
        if (part.is_whole) readers_[index].whole_pieces.push_back(origin.pieces.size());
      }
      origin.pieces.push_back({known->second, part.dtype, part.region});
    }
  }
  // The NUL keeps the name apart from any of the model's own.
  std::string name = std::string(1, '\0') + std::to_string(program_.slot_by_buffer.size());
  program_.slot_by_buffer.emplace(name, known->second);
  return name;
}

void WeightPlanner::choose_recovery(size_t weight) {
  Origin& origin = program_.origins[weight];
  for (const size_t position : readers_[weight].whole_pieces) {
    const Piece& piece = origin.pieces[position];
    const bool fits = origin.recovery.empty()
                          ? converts_exactly(origin.canonical, piece.dtype)
                          : piece.slot == origin.recovery[0].slot && piece.dtype == origin.recovery[0].dtype;
    if (fits) origin.recovery.push_back({piece.slot, piece.dtype, without_repeats(piece.region)});
  }
}

WeightProgram WeightPlanner::finish(bool is_present) && {
  if (!is_present) {
    program_.origins.resize(program_.weight_count);
    program_.slots.clear();
  }
  for (size_t weight = 0; weight < program_.weight_count; ++weight) {
    Origin& origin = program_.origins[weight];
    const Readers& readers = readers_[weight];
    if (readers.dtypes.size() == 1) origin.canonical = *readers.dtypes.begin();
    if (is_present) {
      choose_recovery(weight);
    } else {
      origin.pieces.clear();
    }
    const Tensor copy = Tensor::view(nullptr, origin.canonical, origin.shape);
    if (!origin.recovery.empty() || copy.element_count() == 0) continue;
    origin.recovery = {{program_.slots.size(), origin.canonical, {0, 0, {{copy.element_count(), 1, 1}}}}};
    origin.pieces.push_back(origin.recovery[0]);
    const bool stays_near = is_present && copy.byte_count() <= small_copy_bytes;
    program_.slots.push_back({stays_near ? origin.device : Device(), copy.byte_count()});
  }
  return std::move(program_);
}

}  // namespace roost
