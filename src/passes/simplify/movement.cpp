#include <algorithm>

#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

/// Whether `x` is a few scalar operations on its position alone, as a causal mask is.
bool depends_only_on_position(Value x, int depth = 3) {
  const Value core = unbroadcast(x);
  if (core->is<op::Constant>() || core->is<op::Iota>()) return true;
  return depth > 0 && core->is<op::Map>() && std::ranges::all_of(core->inputs, [&](Value input) {
           return depends_only_on_position(input, depth - 1);
         });
}

Value slice_iota(Simplifier& make, op::Iota iota, const op::Slice& slice) {
  if (!scaled(iota, slice.step)) return nullptr;
  Size& step = iota.steps[slice.axis];
  iota.start = iota.start + step * slice.start;
  iota.shape[slice.axis] = slice.length;
  step = step * slice.step;
  return make.add(iota);
}

Value slice_of_slice(Simplifier& make, Value x, const op::Slice& outer) {
  const op::Slice& inner = *x->as<op::Slice>();
  int64_t step = 0;
  if (inner.axis != outer.axis || __builtin_mul_overflow(inner.step, outer.step, &step)) return nullptr;
  return make.slice(x->inputs[0], outer.axis, inner.start + outer.start * inner.step, outer.length, step);
}

Value slice_of_one_part(Simplifier& make, Value x, const op::Slice& slice) {
  if (x->as<op::Concat>()->axis != slice.axis || slice.step != 1) return nullptr;
  Size start = slice.start;
  for (const Value part : x->inputs) {
    if (!provably_le(0, start)) break;
    if (provably_le(start + slice.length, part->size(slice.axis))) {
      return make.slice(part, slice.axis, start, slice.length);
    }
    start = start - part->size(slice.axis);
  }
  return nullptr;
}

/// The operands of `parts`, if each part is the first one's operator applied to that one's dtype.
std::vector<Value> operands_of_like_parts(const std::vector<Value>& parts) {
  std::vector<Value> operands;
  for (const Value part : parts) {
    if (part->op != parts[0]->op || part->inputs[0]->dtype() != parts[0]->inputs[0]->dtype()) return {};
    operands.push_back(part->inputs[0]);
  }
  return operands;
}

}  // namespace

Value simplify_transpose(Simplifier& make, Value x, const std::vector<int>& order) {
  const Shape shape = permuted(x->shape(), order);
  std::vector<int> moved = order;
  std::erase_if(moved, [&](int axis) { return x->size(axis) == 1; });
  if (std::ranges::is_sorted(moved)) return make.reshape(x, shape);

  if (const auto* inner = x->as<op::Transpose>())
    return make.transpose(x->inputs[0], permuted(inner->order, order));
  if (x->is<op::Broadcast>()) {
    const Value core = x->inputs[0];
    return make.broadcast(core->rank() == 0 ? core : make.transpose(core, order), shape);
  }
  if (const auto* iota = x->as<op::Iota>())
    return make.add(op::Iota{shape, iota->start, permuted(iota->steps, order)});
  if (is_widening(*x)) return make.cast(make.transpose(x->inputs[0], order), x->dtype());
  return nullptr;
}

Value simplify_broadcast(Simplifier& make, Value x, const Shape& shape) {
  if (x->shape() == shape) return x;
  return x->is<op::Broadcast>() ? make.broadcast(x->inputs[0], shape) : nullptr;
}

Value simplify_slice(Simplifier& make, Value x, op::Slice slice) {
  if (slice.length == 1 && slice.step != 1) return make.slice(x, slice.axis, slice.start, 1);
  if (slice.start == 0 && slice.step == 1 && slice.length == x->size(slice.axis)) return x;

  if (x->is<op::Broadcast>()) {
    const Value core = x->inputs[0];
    Shape shape = x->shape();
    shape[slice.axis] = slice.length;
    const bool repeats = core->rank() == 0 || core->size(slice.axis) == 1;
    return make.broadcast(repeats ? core : make.add(slice, {core}), shape);
  }
  if (const auto* transpose = x->as<op::Transpose>()) {
    slice.axis = transpose->order[slice.axis];
    return make.transpose(make.add(slice, x->inputs), transpose->order);
  }
  if (x->is<op::Slice>()) return slice_of_slice(make, x, slice);
  if (x->is<op::Concat>()) return slice_of_one_part(make, x, slice);
  if (const auto iota = as_iota(x)) return slice_iota(make, *iota, slice);
  if (x->is<op::Map>() && (is_widening(*x) || depends_only_on_position(x))) {
    std::vector<Value> operands = x->inputs;
    for (Value& operand : operands) operand = make.add(slice, {operand});
    return make.add(x->op, operands);
  }
  return nullptr;
}

Value simplify_concat(Simplifier& make, const std::vector<Value>& parts, int axis) {
  const Value first = parts[0];
  std::vector<Value> filled = parts;
  std::erase_if(filled, [&](Value part) { return part->size(axis) == 0; });
  if (filled.size() <= 1) return filled.empty() ? first : filled[0];
  if (filled.size() != parts.size()) return make.add(op::Concat{axis}, filled);

  Shape shape = first->shape();
  for (size_t i = 1; i < parts.size(); ++i) shape[axis] = shape[axis] + parts[i]->size(axis);
  const Value core = unbroadcast(first);
  if (core->rank() == 0 &&
      std::ranges::all_of(parts, [&](Value part) { return unbroadcast(part) == core; })) {
    return make.broadcast(core, shape);
  }
  if (const Value iota = concat_iotas(make, parts, axis, shape)) return iota;

  const auto* transpose = first->as<op::Transpose>();
  if (transpose == nullptr && !is_widening(*first)) return nullptr;
  const std::vector<Value> operands = operands_of_like_parts(parts);
  if (operands.empty()) return nullptr;
  const int inner_axis = transpose != nullptr ? transpose->order[axis] : axis;
  return make.add(first->op, {make.add(op::Concat{inner_axis}, operands)});
}

}  // namespace roost
