#include "passes/fusion/kernel_builder.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "ir/operator_table.h"
#include "passes/fusion/grouping.h"

namespace roost {

using Kind = Term::Kind;

namespace {

/// An Int64 term as a size, if it is a position, clamped or not.
std::optional<Size> closed_form(const Formula& formula, int id) {
  const Term& term = formula.terms[id];
  if (term.kind == Kind::Constant) return scalar_as<int64_t>(term.value);
  if (term.kind == Kind::Index) return term.index;
  if (term.kind != Kind::Map || (term.op != MapOp::Min && term.op != MapOp::Max)) return std::nullopt;
  const std::optional<Size> a = closed_form(formula, term.operands[0]);
  const std::optional<Size> b = closed_form(formula, term.operands[1]);
  if (!a || !b) return std::nullopt;
  return term.op == MapOp::Min ? min(*a, *b) : max(*a, *b);
}

}  // namespace

KernelBuilder::KernelBuilder(Plan& plan, const std::vector<int>& buffers, Value root, int axes)
    : plan_(plan), buffers_(buffers), root_(root), next_variable_(axes) {}

int KernelBuilder::argument(int buffer, DType read_as) {
  const DType dtype = carrier(read_as);
  const auto found = std::ranges::find_if(kernel_.arguments, [&](const Argument& known) {
    return known.buffer == buffer && known.dtype == dtype;
  });
  if (found != kernel_.arguments.end()) return static_cast<int>(found - kernel_.arguments.begin());
  const Buffer& facts = plan_.buffers[buffer];
  kernel_.arguments.push_back({buffer, dtype, facts.role, facts.elements});
  return static_cast<int>(kernel_.arguments.size()) - 1;
}

View KernelBuilder::view(Value operand, Value base) {
  View result = strided_view(operand, base).value();  // NOLINT(bugprone-unchecked-optional-access)
  result.argument = argument(buffers_[base->id]);
  return result;
}

void KernelBuilder::note_source(Value node) {
  if (!node->source.empty() && std::ranges::count(kernel_.sources, node->source) == 0)
    kernel_.sources.push_back(node->source);
}

void KernelBuilder::store(Value value, const Coordinates& position, int buffer, const Size& offset,
                          bool per_row) {
  int term = element(value, position);
  if (formula_.terms[term].kind == Kind::Narrow && formula_.terms[term].storage == value->dtype() &&
      term + 1 == std::ssize(formula_.terms)) {
    // The store narrows anyway.
    term = formula_.terms.back().operands[0];
    formula_.terms.pop_back();
    known_.clear();
  }
  formula_.stores.push_back({argument(buffer), offset, term, per_row});
}

Kernel KernelBuilder::finish(decltype(Kernel::work) work) && {
  kernel_.work = std::move(work);
  return std::move(kernel_);
}

int KernelBuilder::load(int buffer, Value node, const Coordinates& position) {
  const bool is_known = position == known_offset_.position && node->shape() == known_offset_.shape;
  return add_indexed({.kind = Kind::Load,
                      .type = arithmetic_type(node->dtype()),
                      .index = is_known ? known_offset_.offset : flatten(position, node->shape()),
                      .argument = argument(buffer, node->dtype())});
}

int KernelBuilder::element(Value node, const Coordinates& position) {
  for (auto [entry, end] = known_.equal_range(node); entry != end; ++entry) {
    if (entry->second.first == position) return entry->second.second;
  }
  const int buffer = node == root_ ? -1 : buffers_[node->id];
  const int term = buffer < 0 ? compute(node, position) : load(buffer, node, position);
  known_.emplace(node, std::pair{position, term});
  return term;
}

int KernelBuilder::compute(Value node, const Coordinates& position) {
  const DType type = arithmetic_type(node->dtype());
  if (is_view(*node)) return element(node->inputs[0], operand_position(*node, position));
  if (const auto* constant = node->as<op::Constant>())
    return add({.kind = Kind::Constant, .type = type, .value = constant->value});
  note_source(node);
  if (const auto* iota = node->as<op::Iota>()) {
    Size value = iota->start;
    for (size_t axis = 0; axis < position.size(); ++axis) value = value + iota->steps[axis] * position[axis];
    return add_indexed({.kind = Kind::Index, .type = type, .index = value});
  }
  if (node->is<op::Bitcast>()) return load(buffers_[skip_reshapes(node->inputs[0])->id], node, position);
  if (node->is<op::Map>()) return compute_map(node, position);
  if (node->is<op::Concat>()) return compute_concat(node, position);
  if (node->is<op::Gather>()) return compute_gather(node, position);
  if (const auto* reduce = node->as<op::Reduce>()) return compute_fold(node, Kind::Reduce, reduce->op);
  if (const auto* scan = node->as<op::Scan>()) return compute_fold(node, Kind::Scan, scan->op);
  if (is_product(*node)) return add({.kind = Kind::Accumulator, .type = type});
  fail("{} should have been lowered", to_string(*node));
}

int KernelBuilder::compute_map(Value node, const Coordinates& position) {
  std::vector<int> operands;
  for (const Value input : node->inputs) operands.push_back(element(input, position));
  const DType type = arithmetic_type(node->dtype());
  const MapOp op = node->as<op::Map>()->op;
  if (op == MapOp::Cast) {
    const int converted =
        formula_.terms[operands[0]].type == type ? operands[0] : add_map(op, type, operands);
    return is_widening(*node) ? converted : narrow(converted, node->dtype());
  }
  const int result = add_map(op, type, std::move(operands));
  return is_integer(node->dtype()) ? narrow(result, node->dtype()) : result;
}

int KernelBuilder::compute_concat(Value node, const Coordinates& position) {
  const int axis = node->as<op::Concat>()->axis;
  const Size& along = position[axis];
  int result = -1;
  Size start = 0;
  for (const Value part : node->inputs) {
    const Size& length = part->size(axis);
    const bool is_last_hope = result < 0 && part == node->inputs.back() && start + length == node->size(axis);
    if (is_last_hope || (!provably_le(start + length, along) && !provably_le(along + 1, start))) {
      Coordinates inside = position;
      inside[axis] = min(max(along - start, 0), length - 1);
      const int value = element(part, inside);
      if (result < 0) {
        result = value;
      } else {
        const int offset = add_indexed({.kind = Kind::Index, .type = DType::Int64, .index = along});
        const int boundary = add_indexed({.kind = Kind::Index, .type = DType::Int64, .index = start});
        result = add_map(MapOp::Where, arithmetic_type(node->dtype()),
                         {add_map(MapOp::Lt, DType::Bool, {offset, boundary}), result, value});
      }
    }
    start = start + length;
  }
  return result;
}

int KernelBuilder::compute_gather(Value node, const Coordinates& position) {
  const Value data = node->inputs[0];
  const auto index_rank = node->inputs[1]->rank();
  Coordinates picked;
  int in_range = -1;
  for (int axis = 0; axis + 1 < std::ssize(node->inputs); ++axis) {
    const Size& extent = data->size(axis);
    const int index = element(node->inputs[axis + 1], {position.begin(), position.begin() + index_rank});
    const Size known = closed_form(formula_, index).value_or(-1);
    if (provably_le(0, known) && provably_le(known + 1, extent)) {
      picked.push_back(known);
      continue;
    }
    // Layers that are alike share a site, and so share their code.
    auto& sites = plan_.fault_sites;
    auto site = std::ranges::find_if(sites, [&](const FaultSite& other) {
      return other.source == node->source && other.extent == extent;
    });
    if (site == sites.end()) site = sites.insert(site, {node->source, extent});
    picked.push_back(Size::index(next_variable_, extent));
    subscripts_.push_back(add({.kind = Kind::Subscript,
                               .type = DType::Bool,
                               .operands = {index},
                               .index = extent,
                               .argument = argument(plan_.fault_buffer()),
                               .variable = next_variable_++,
                               .site = static_cast<int>(site - sites.begin()) + 1}));
    in_range =
        in_range < 0 ? subscripts_.back() : add_map(MapOp::And, DType::Bool, {in_range, subscripts_.back()});
  }
  picked.insert(picked.end(), position.begin() + index_rank, position.end());
  const int value = element(data, picked);
  if (in_range < 0) return value;
  const DType type = arithmetic_type(node->dtype());
  const Scalar poison = is_float(type) ? std::numeric_limits<double>::quiet_NaN() : convert(false, type);
  return add_map(MapOp::Where, type,
                 {in_range, value, add({.kind = Kind::Constant, .type = type, .value = poison})});
}

int KernelBuilder::compute_fold(Value node, Term::Kind kind, ReduceOp op) {
  const int operand = element(node->inputs[0], row_position_);
  const int result =
      add({.kind = kind, .type = arithmetic_type(node->dtype()), .operands = {operand}, .reduction = op});
  if (!is_integer(node->dtype())) return result;
  if (op == ReduceOp::Sum || op == ReduceOp::Product) return narrow(result, node->dtype());
  // An empty row gives Int64's identity, which would wrap to something other than the dtype's.
  const int limit = add({.kind = Kind::Constant, .type = DType::Int64, .value = identity(op, node->dtype())});
  return add_map(combiner(op), DType::Int64, {result, limit});
}

int KernelBuilder::add(Term term) {
  formula_.terms.push_back(std::move(term));
  return static_cast<int>(formula_.terms.size()) - 1;
}

int KernelBuilder::add_indexed(Term term) {
  for (const int subscript : subscripts_) {
    if (term.index.uses_index(formula_.terms[subscript].variable)) term.operands.push_back(subscript);
  }
  return add(std::move(term));
}

int KernelBuilder::add_map(MapOp op, DType type, std::vector<int> operands) {
  return add({.kind = Kind::Map, .type = type, .operands = std::move(operands), .op = op});
}

int KernelBuilder::narrow(int term, DType storage) {
  const DType type = arithmetic_type(storage);
  return type == storage ? term
                         : add({.kind = Kind::Narrow, .type = type, .operands = {term}, .storage = storage});
}

}  // namespace roost
