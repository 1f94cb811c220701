// GraphBuilder's Control nodes: measured sizes, branches and loops.
#include <algorithm>

#include "core/fail.h"
#include "ir/operator_table.h"
#include "roost/graph_builder.h"

namespace roost {
namespace {

/// A guess, which only steers tuning and the order of the arena.
constexpr int64_t likely_size = 64;

bool is_inherited(const Size& size, int inherited) {
  return !size.contains(
      [&](const Factor& factor) { return factor.kind == Factor::Kind::Symbol && factor.id >= inherited; });
}

/// The type of a value that comes from either of two places.
op::CallResult either(GraphBuilder& builder, const Type& a, const Type& b, int inherited) {
  if (a.dtype != b.dtype || a.container != b.container)
    fail<FormatError>("expected values of one type, found {} and {}", to_string(a), to_string(b));
  if (a.shape.size() != b.shape.size())
    fail<UnsupportedError>("a value's rank depends on data: {} or {}", to_string(a), to_string(b));
  op::CallResult result{a.dtype, a.shape, {}, a.container};
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != b.shape[axis] || !is_inherited(a.shape[axis], inherited))
      result.shape[axis] = builder.unknown_size();
  }
  return result;
}

/// How many of a body's first symbols are the very ones of the graph around it.
int count_inherited(const Graph& outer, const Graph& body) {
  const auto differ = std::ranges::mismatch(outer.symbols, body.symbols);
  return static_cast<int>(differ.in1 - outer.symbols.begin());
}

void check_operands(const Graph& body, const std::vector<Value>& operands) {
  const auto fits = [](Value input, Value operand) {
    return input->dtype() == operand->dtype() && input->rank() == operand->rank() &&
           input->type.container == operand->type.container;
  };
  if (!std::ranges::equal(body.inputs, operands, fits))
    fail<FormatError>("expected a body whose inputs have its operands' types and ranks");
}

/// Whether both compute the same, with no effects that would have to happen twice.
bool are_alike(const Graph& a, const Graph& b) {
  const auto same_node = [](const auto& x, const auto& y) {
    return x->op == y->op && x->type == y->type && !has_effects(*x) &&
           std::ranges::equal(x->inputs, y->inputs, {}, &Node::id, &Node::id);
  };
  const auto position = [](const Output& output) { return output.value->id; };
  const auto same_test = [](const Requirement& x, const Requirement& y) {
    return x.amount == y.amount && x.test == y.test;
  };
  return std::ranges::equal(a.nodes, b.nodes, same_node) &&
         std::ranges::equal(a.outputs, b.outputs, {}, position, position) &&
         std::ranges::equal(a.requirements, b.requirements, same_test);
}

/// `wanted`, or an earlier one that does the same to the same operands, so that the builder makes it once.
op::Control made_once(const Graph& graph, op::Control wanted, const std::vector<Value>& operands) {
  const auto body = [](const auto& shared) -> const Graph& { return *shared; };
  for (const auto& node : graph.nodes) {
    const auto* known = node->as<op::Control>();
    if (known != nullptr && node->inputs == operands && known->arguments == wanted.arguments &&
        std::ranges::equal(known->bodies, wanted.bodies, are_alike, body, body))
      return *known;
  }
  return wanted;
}

Value one_element(GraphBuilder& builder, Value x, DType dtype) {
  if (x->dtype() != dtype)
    fail<FormatError>("expected one {}, found {}", to_string(dtype), to_string(x->type));
  return builder.reshape(x, {});
}

}  // namespace

Size GraphBuilder::unknown_size(const Size& most) {
  const int64_t top = std::max<int64_t>(most.upper_bound(), 0);
  return symbol(fmt::format("u{}", graph_.symbols.size()), {0, std::min(likely_size, top), top});
}

std::vector<Value> GraphBuilder::control(op::Control op, std::vector<Value> operands) {
  const size_t count = op.results.size();
  return add_with_results(std::move(op), count, std::move(operands));
}

std::vector<Size> GraphBuilder::measure(Value integers, SizeRange range) {
  if (!is_integer(integers->dtype()) || !is_static(integers->shape()))
    fail<FormatError>("{}: expected a fixed number of integers, found {}", source_,
                      to_string(integers->type));
  if (const auto known = measured_.find(integers); known != measured_.end()) return known->second;
  // Symbols are never negative.
  const int64_t shift = std::min<int64_t>(range.min, 0);
  op::Control measuring{"measure", {}, {{"shift", {Size(shift)}}}};
  std::vector<Size> sizes;
  for (int64_t i = element_count(integers->shape()).constant(); i > 0; --i) {
    const Size shifted = symbol(fmt::format("u{}", graph_.symbols.size()),
                                {range.min - shift, range.opt - shift, range.max - shift});
    measuring.results.push_back({DType::Bool, {0, shifted}});
    sizes.push_back(shifted + shift);
  }
  if (!sizes.empty()) control(std::move(measuring), {integers});
  return measured_[integers] = sizes;
}

GraphBuilder GraphBuilder::nested() const {
  GraphBuilder body;
  body.graph_.symbols = graph_.symbols;
  body.source_ = source_;
  body.device_ = device_;
  return body;
}

std::vector<Value> GraphBuilder::branch(Value condition, Graph if_true, Graph if_false,
                                        std::vector<Value> operands) {
  check_operands(if_true, operands);
  check_operands(if_false, operands);
  if (if_true.outputs.size() != if_false.outputs.size()) {
    fail<FormatError>("expected branches with as many outputs, found {} and {}", if_true.outputs.size(),
                      if_false.outputs.size());
  }
  op::Control branching{"if", {}};
  branching.inherited = std::min(count_inherited(graph_, if_true), count_inherited(graph_, if_false));
  for (size_t i = 0; i < if_true.outputs.size(); ++i) {
    branching.results.push_back(
        either(*this, if_true.outputs[i].value->type, if_false.outputs[i].value->type, branching.inherited));
  }
  branching.bodies = {std::make_shared<Graph>(std::move(if_true)),
                      std::make_shared<Graph>(std::move(if_false))};
  operands.insert(operands.begin(), one_element(*this, condition, DType::Bool));
  return control(made_once(graph_, std::move(branching), operands), operands);
}

std::vector<Value> GraphBuilder::loop(Value trips, Value condition, Graph body, std::vector<Value> carried,
                                      const std::vector<Value>& fixed) {
  const size_t carried_count = carried.size();
  std::vector<Value> operands = std::move(carried);
  operands.insert(operands.begin(),
                  one_element(*this, trips != nullptr ? trips : size_value(INT64_MAX), DType::Int64));
  operands.insert(operands.end(), fixed.begin(), fixed.end());
  check_operands(body, operands);
  if (body.outputs.size() <= carried_count || body.outputs[0].value->dtype() != DType::Bool ||
      element_count(body.outputs[0].value->shape()) != 1) {
    fail<FormatError>("expected a body that gives one bool and {} carried values", carried_count);
  }

  op::Control looping{"loop", {}, {{"carried", {Size(static_cast<int64_t>(carried_count))}}}};
  looping.inherited = count_inherited(graph_, body);
  const Size made = body.outputs.size() > 1 + carried_count ? unknown_size() : 0;
  for (size_t i = 1; i < body.outputs.size(); ++i) {
    const Type& type = body.outputs[i].value->type;
    const bool is_stacked = i > carried_count;
    looping.results.push_back(either(*this, is_stacked ? type : operands[i]->type, type, looping.inherited));
    if (is_stacked) looping.results.back().shape.insert(looping.results.back().shape.begin(), made);
  }
  looping.bodies = {std::make_shared<Graph>(std::move(body))};
  operands.insert(
      operands.begin(),
      one_element(*this, condition != nullptr ? condition : constant(true, DType::Bool), DType::Bool));
  return control(made_once(graph_, std::move(looping), operands), operands);
}

}  // namespace roost
