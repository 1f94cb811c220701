// The builder's bookkeeping. Its conveniences are in builder_operators.cpp.
#include "roost/graph_builder.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/overloaded.h"
#include "core/text.h"
#include "ir/infer.h"
#include "ir/operator_table.h"
#include "ir/print.h"

namespace roost {
namespace {

size_t hash_node(const Operator& op, const std::vector<Value>& inputs, const Type& type) {
  size_t hash = std::visit(
      Overloaded{
          [](const op::Input& input) { return std::hash<std::string>()(input.name); },
          [](const op::Weight& weight) { return std::hash<std::string>()(weight.name); },
          [](const op::Constant& constant) { return std::hash<Scalar>()(constant.value); },
          [](const op::Literal& literal) {
            const auto sample = static_cast<size_t>(std::min<int64_t>(literal.tensor.byte_count(), 256));
            return std::hash<std::string_view>()({static_cast<const char*>(literal.tensor.data()), sample});
          },
          [](const op::Iota& iota) { return static_cast<size_t>(iota.start.constant_term()); },
          [](const op::Slice& slice) { return static_cast<size_t>(slice.start.constant_term()); },
          [](const auto&) { return size_t{0}; },
      },
      op);
  const auto mix = [&](size_t value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15U + (hash >> 29); };
  mix(op.index());
  for (const Size& size : type.shape) mix(size.constant_term());
  // Added and not mixed, so that like nodes in a row fall in nearby buckets. A large table outgrows the
  // cache.
  for (size_t i = 0; i < inputs.size(); ++i) hash += (2 * i + 1) * inputs[i]->id;
  return hash;
}

/// Whether the requirement always holds or never does, if the ranges tell.
std::optional<bool> decide(const Requirement& requirement) {
  const Size& amount = requirement.amount;
  const bool negative = provably_le(amount, -1);
  const bool non_negative = provably_le(0, amount);
  if (requirement.test == Requirement::Test::NonNegative) {
    return negative || non_negative ? std::optional(non_negative) : std::nullopt;
  }
  const bool zero = non_negative && provably_le(amount, 0);
  if (!zero && !negative && !provably_le(1, amount)) return std::nullopt;
  return zero == (requirement.test == Requirement::Test::Zero);
}

}  // namespace

Size GraphBuilder::symbol(std::string name, SizeRange range) {
  if (range.min < 0 || range.opt < range.min || range.max < range.opt) {
    fail<InputError>("the size {} needs 0 <= min <= opt <= max, found {}, {} and {}", name, range.min,
                     range.opt, range.max);
  }
  if (range.min == range.max) return range.min;
  Size size = Size::symbol(static_cast<int>(graph_.symbols.size()), std::move(name), range);
  graph_.symbols.push_back(size.monomials()[0].factors[0]);
  return size;
}

void GraphBuilder::require(Requirement requirement) {
  if (const auto holds = decide(requirement)) {
    if (!*holds)
      fail<FormatError>("{}{}expected {}", source_, source_.empty() ? "" : ": ", requirement.description);
    return;
  }
  const bool known = std::ranges::any_of(graph_.requirements, [&](const Requirement& other) {
    return other.amount == requirement.amount && other.test == requirement.test;
  });
  if (!known) graph_.requirements.push_back(std::move(requirement));
}

void GraphBuilder::require_equal(const Size& a, const Size& b) {
  if (a != b)
    require({a - b, Requirement::Test::Zero,
             fmt::format("the sizes {} and {} to be equal", to_string(a), to_string(b))});
}

Value GraphBuilder::add(Operator op, std::vector<Value> inputs) {
  for (const Value input : inputs) {
    if (input == nullptr || input->id >= std::ssize(graph_.nodes) || graph_.nodes[input->id].get() != input) {
      fail<FormatError>("{}: an operand does not belong to this graph", to_string(op));
    }
  }
  Type type;
  try {
    type = infer_type(op, inputs, device_);
  } catch (const FormatError& error) {
    const auto describe = [](Value input) { return to_string(input->dtype()) + to_string(input->shape()); };
    fail<FormatError>("{}{}{} of ({}): {}", source_, source_.empty() ? "" : ": ", to_string(op),
                      join(inputs, ", ", describe), error.what());
  }
  if (auto* constant = std::get_if<op::Constant>(&op)) {
    constant->value =
        convert(constant->value, is_float(type.dtype) ? arithmetic_type(type.dtype) : type.dtype);
  } else if (std::holds_alternative<op::Reshape>(op)) {
    require_equal(element_count(inputs[0]->shape()), element_count(type.shape));
  } else if (const bool scatters = std::holds_alternative<op::Scatter>(op);
             scatters || std::holds_alternative<op::Gather>(op)) {
    // A stray index is redirected to position 0, which therefore has to exist.
    const Size picked = element_count(scatters ? inputs[1]->shape() : type.shape);
    for (int axis = 0; axis + (scatters ? 2 : 1) < std::ssize(inputs) && picked != 0; ++axis) {
      const Size& extent = inputs[0]->size(axis);
      require({extent - min(picked, 1), Requirement::Test::NonNegative,
               fmt::format("the indexed size {} not to be zero", to_string(extent))});
    }
  }

  const size_t hash = hash_node(op, inputs, type);
  for (auto [entry, end] = nodes_by_hash_.equal_range(hash); entry != end; ++entry) {
    const Value known = entry->second;
    if (known->inputs == inputs && known->op == op && known->type.device == type.device) return known;
  }
  const auto id = static_cast<int>(graph_.nodes.size());
  graph_.nodes.push_back(
      std::make_unique<Node>(Node{id, std::move(op), std::move(inputs), std::move(type), source_}));
  const Value node = graph_.nodes.back().get();
  nodes_by_hash_.emplace(hash, node);
  if (node->is<op::Input>()) graph_.inputs.push_back(node);
  return node;
}

std::vector<Value> GraphBuilder::call(op::Call op, std::vector<Value> operands) {
  if (!op.pure && op.turn == 0) op.turn = ++turns_;
  const size_t count = op.results.size();
  return add_with_results(std::move(op), count, std::move(operands));
}

std::vector<Value> GraphBuilder::add_with_results(Operator op, size_t count, std::vector<Value> operands) {
  std::vector<Value> results(count);
  const Value node = add(std::move(op), std::move(operands));
  for (int index = 0; index < std::ssize(results); ++index) results[index] = add(op::Result{index}, {node});
  return results;
}

void GraphBuilder::output(std::string name, Value value, std::optional<std::string> updates) {
  graph_.outputs.push_back({std::move(name), value, std::move(updates)});
}

Graph GraphBuilder::finish() && {
  std::vector<bool> needed(graph_.nodes.size());
  for (const Value input : graph_.inputs) needed[input->id] = true;
  for (const Output& output : graph_.outputs) needed.at(output.value->id) = true;
  for (size_t id = graph_.nodes.size(); id-- > 0;) {
    if (has_effects(*graph_.nodes[id])) needed[id] = true;
    if (!needed[id]) continue;
    for (const Value input : graph_.nodes[id]->inputs) needed[input->id] = true;
  }
  std::erase_if(graph_.nodes, [&](const auto& node) { return !needed[node->id]; });
  for (size_t id = 0; id < graph_.nodes.size(); ++id) graph_.nodes[id]->id = static_cast<int>(id);
  nodes_by_hash_.clear();
  return std::move(graph_);
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail<FormatError>("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace roost
