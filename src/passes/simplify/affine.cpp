#include "passes/simplify/affine.h"

#include <algorithm>
#include <cmath>

namespace roost {
namespace {

constexpr double largest_magnitude = 0x1p60;

double magnitude(const Size& size) {
  return std::max(std::abs(static_cast<double>(size.lower_bound())),
                  std::abs(static_cast<double>(size.upper_bound())));
}

double magnitude(const op::Iota& iota) {
  double total = magnitude(iota.start);
  for (size_t axis = 0; axis < iota.shape.size(); ++axis) {
    total += magnitude(iota.steps[axis]) * std::max(magnitude(iota.shape[axis]), 1.0);
  }
  return total;
}

op::Iota times(op::Iota iota, const Size& factor) {
  iota.start = iota.start * factor;
  for (Size& step : iota.steps) step = step * factor;
  return iota;
}

/// The outcome of comparing a with b, from `gap` = b - a.
std::optional<bool> decide(MapOp op, const op::Iota& gap) {
  if (op == MapOp::Lt || op == MapOp::Le) {
    const int64_t least = op == MapOp::Lt ? 1 : 0;
    if (provably_at_least(gap, least)) return true;
    if (provably_at_most(gap, least - 1)) return false;
    return std::nullopt;
  }
  if (provably_at_least(gap, 0) && provably_at_most(gap, 0)) return op == MapOp::Eq;
  if (provably_at_least(gap, 1) || provably_at_most(gap, -1)) return op == MapOp::Ne;
  return std::nullopt;
}

Value multiply(Simplifier& make, const op::Iota& a, const op::Iota& b) {
  if (!is_uniform(a) && !is_uniform(b)) return nullptr;
  const auto product = is_uniform(b) ? scaled(a, b.start) : scaled(b, a.start);
  return product ? make.add(*product) : nullptr;
}

}  // namespace

std::optional<op::Iota> as_iota(Value x) {
  if (x->dtype() != DType::Int64) return std::nullopt;
  const Value core = unbroadcast(x);
  op::Iota iota{x->shape(), 0, std::vector<Size>(x->rank())};
  if (const auto* constant = core->as<op::Constant>()) {
    iota.start = scalar_as<int64_t>(constant->value);
  } else if (const auto* source = core->as<op::Iota>()) {
    iota.start = source->start;
    for (int axis = 0; axis < core->rank(); ++axis) {
      if (core->size(axis) != 1) iota.steps[axis] = source->steps[axis];
    }
  } else {
    return std::nullopt;
  }
  if (magnitude(iota) > largest_magnitude) return std::nullopt;
  return iota;
}

Value canonical_iota(Simplifier& make, const op::Iota& iota) {
  op::Iota small = iota;
  for (size_t axis = 0; axis < iota.shape.size(); ++axis) {
    if (iota.shape[axis] == 1 || iota.steps[axis] == 0) {
      small.shape[axis] = 1;
      small.steps[axis] = 0;
    }
  }
  if (is_uniform(small)) {
    if (iota.start.is_constant()) return make.full(iota.shape, iota.start.constant(), DType::Int64);
    small = op::Iota{{}, iota.start, {}};
  }
  return small == iota ? nullptr : make.broadcast(make.builder().add(small), iota.shape);
}

bool is_uniform(const op::Iota& iota) {
  return std::ranges::all_of(iota.steps, [](const Size& step) { return step == 0; });
}

bool provably_at_least(const op::Iota& iota, const Size& bound) {
  Size least = iota.start;
  for (size_t axis = 0; axis < iota.shape.size(); ++axis) {
    const Size& step = iota.steps[axis];
    if (step.lower_bound() >= 0) continue;
    if (step.upper_bound() > 0) return false;
    least = least + step * (iota.shape[axis] - 1);
  }
  return provably_le(bound, least);
}

bool provably_at_most(const op::Iota& iota, const Size& bound) {
  return provably_at_least(times(iota, -1), -bound);
}

op::Iota sum(op::Iota a, const op::Iota& b) {
  a.start = a.start + b.start;
  for (size_t axis = 0; axis < a.steps.size(); ++axis) a.steps[axis] = a.steps[axis] + b.steps[axis];
  return a;
}

op::Iota difference(const op::Iota& a, const op::Iota& b) { return sum(a, times(b, -1)); }

std::optional<op::Iota> scaled(op::Iota iota, const Size& factor) {
  if (magnitude(iota) * magnitude(factor) > largest_magnitude) return std::nullopt;
  return times(std::move(iota), factor);
}

Value map_iotas(Simplifier& make, MapOp op, const std::vector<Value>& operands) {
  const auto a = as_iota(operands.front());
  const auto b = as_iota(operands.back());
  if (!a || !b) return nullptr;
  switch (op) {
    case MapOp::Neg: return make.add(times(*a, -1));
    case MapOp::Add: return make.add(sum(*a, *b));
    case MapOp::Sub: return make.add(difference(*a, *b));
    case MapOp::Mul: return multiply(make, *a, *b);
    case MapOp::Min:
    case MapOp::Max: {
      const op::Iota gap = difference(*b, *a);
      const bool ascending = provably_at_least(gap, 0);
      if (!ascending && !provably_at_most(gap, 0)) return nullptr;
      return ascending == (op == MapOp::Min) ? operands[0] : operands[1];
    }
    case MapOp::Eq:
    case MapOp::Ne:
    case MapOp::Lt:
    case MapOp::Le: {
      const auto outcome = decide(op, difference(*b, *a));
      return outcome ? make.full(a->shape, *outcome, DType::Bool) : nullptr;
    }
    default: return nullptr;
  }
}

Value concat_iotas(Simplifier& make, const std::vector<Value>& parts, int axis, const Shape& shape) {
  std::vector<op::Iota> pieces;
  for (const Value part : parts) {
    auto piece = as_iota(part);
    if (!piece) return nullptr;
    pieces.push_back(std::move(*piece));
  }
  // A piece of length 1 has no step of its own along the axis.
  op::Iota whole{shape, pieces[0].start, pieces[0].steps};
  if (pieces[0].shape[axis] == 1) whole.steps[axis] = pieces[1].start - pieces[0].start;
  if (magnitude(whole) > largest_magnitude) return nullptr;

  Size position = 0;
  for (op::Iota& piece : pieces) {
    if (piece.shape[axis] == 1) piece.steps[axis] = whole.steps[axis];
    if (piece.steps != whole.steps || piece.start != whole.start + whole.steps[axis] * position)
      return nullptr;
    position = position + piece.shape[axis];
  }
  return make.add(whole);
}

}  // namespace roost
