#include "passes/recognize/masks.h"

#include <limits>

#include "passes/simplify/affine.h"

namespace roost {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// A float mask that is zero where `keep` holds and `hidden` elsewhere.
struct Choice {
  Value keep;
  double hidden;
};

std::optional<Choice> as_choice(Simplifier& make, Value addend) {
  const std::vector<Value> operands = operands_under_views(make, addend, MapOp::Where);
  if (operands.empty()) return std::nullopt;
  const auto yes = constant_of(operands[1]);
  const auto no = constant_of(operands[2]);
  if (yes == 0.0 && no) return Choice{operands[0], *no};
  if (no == 0.0 && yes) return Choice{make.map(MapOp::Not, {operands[0]}), *yes};
  return std::nullopt;
}

}  // namespace

bool swamps_scores(double value, DType dtype) {
  return value <= (dtype == DType::Float16 ? -65504.0 : -1e30);
}

void Masks::add(Value mask) {
  constexpr int most_splits = 32;
  std::vector<Value> pending = {mask};
  for (int splits = 0; !pending.empty(); ++splits) {
    const Value part = pending.back();
    pending.pop_back();
    const bool is_condition = part->dtype() == DType::Bool;
    std::optional<std::vector<Value>> parts;
    if (splits < most_splits) parts = is_condition ? split_condition(part) : split_addend(part);
    if (parts) {
      pending.insert(pending.end(), parts->rbegin(), parts->rend());
    } else {
      (is_condition ? conditions_ : addends_).push_back(part);
    }
  }
}

std::optional<std::vector<Value>> Masks::split_condition(Value mask) {
  if (constant_of(mask) == 1.0) return std::vector<Value>();
  if (const auto offset = causal_offset_of(mask)) {
    causal_offset_ = causal_offset_ ? min(*causal_offset_, *offset) : *offset;
    return std::vector<Value>();
  }
  if (auto parts = operands_under_views(make_, mask, MapOp::And); !parts.empty()) return parts;
  if (auto parts = operands_under_views(make_, make_.map(MapOp::Not, {mask}), MapOp::Or); !parts.empty()) {
    for (Value& part : parts) part = make_.map(MapOp::Not, {part});
    return parts;
  }
  return std::nullopt;
}

std::optional<std::vector<Value>> Masks::split_addend(Value mask) {
  if (constant_of(mask) == 0.0) return std::vector<Value>();
  if (const auto choice = as_choice(make_, mask); choice && choice->hidden == minus_infinity) {
    return std::vector{choice->keep};
  }
  if (auto parts = operands_under_views(make_, mask, MapOp::Add); !parts.empty()) return parts;
  return std::nullopt;
}

std::optional<Size> Masks::causal_offset_of(Value condition) {
  // A negation that views keep from its comparison is pushed through them here.
  const std::vector<Value> negated = operands_under_views(make_, condition, MapOp::Not);
  const bool inverts = !negated.empty();
  for (const MapOp op : {MapOp::Le, MapOp::Lt}) {
    const std::vector<Value> sides = operands_under_views(make_, inverts ? negated[0] : condition, op);
    if (sides.empty()) continue;
    const auto low = as_iota(sides[inverts ? 1 : 0]);
    const auto high = as_iota(sides[inverts ? 0 : 1]);
    if (!low || !high) continue;
    const op::Iota slack = difference(*high, *low);
    const std::vector<Size> causal_steps = {0, 0, slack.shape[2] == 1 ? 0 : 1, slack.shape[3] == 1 ? 0 : -1};
    if (slack.steps == causal_steps) return slack.start - ((op == MapOp::Lt) != inverts ? 1 : 0);
  }
  return std::nullopt;
}

/// A huge finite penalty hides keys as -inf does, but for a row that keeps none, which weighs all alike.
bool Masks::replace_finite_causal_addend() {
  if (addends_.size() != 1 || !conditions_.empty() || causal_offset_) return false;
  const auto choice = as_choice(make_, addends_[0]);
  if (!choice || !swamps_scores(choice->hidden, addends_[0]->dtype())) return false;
  Masks hard(make_, std::nullopt);
  hard.add(choice->keep);
  if (!hard.causal_offset_) return false;
  causal_offset_ = hard.causal_offset_;
  conditions_ = hard.conditions_;
  addends_.clear();
  return !conditions_.empty() || !provably_le(0, *causal_offset_);
}

Value Masks::combine() {
  Value keep = nullptr;
  for (const Value part : conditions_) keep = keep == nullptr ? part : make_.map(MapOp::And, {keep, part});
  if (addends_.empty()) return keep;

  DType dtype = addends_[0]->dtype();
  for (const Value part : addends_) {
    if (part->dtype() != dtype && dtype != DType::Float64) dtype = arithmetic_type(part->dtype());
  }
  Value total = make_.cast(addends_[0], dtype);
  for (size_t i = 1; i < addends_.size(); ++i)
    total = make_.map(MapOp::Add, {total, make_.cast(addends_[i], dtype)});
  return keep == nullptr ? total
                         : make_.map(MapOp::Where, {keep, total, make_.full_like(total, minus_infinity)});
}

Value Masks::attend(Value q, Value k, Value v, op::Attention attributes) {
  if (replace_finite_causal_addend()) attributes.average_masked_rows = true;
  attributes.causal_offset = causal_offset_;
  if (causal_offset_ && provably_le(k->size(1) - 1, *causal_offset_)) attributes.causal_offset.reset();
  std::vector<Value> inputs = {q, k, v};
  if (const Value mask = combine()) inputs.push_back(mask);
  return make_.add(attributes, inputs);
}

}  // namespace roost
