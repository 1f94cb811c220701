#include "ir/operator_table.h"
#include "passes/simplify/affine.h"
#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// Whether folding copies of the uniform `x` gives `x` again.
bool is_fixed_point(Value x, ReduceOp op) {
  const auto value = uniform_value(x);
  if (!value) return false;
  if (op == ReduceOp::Min || op == ReduceOp::Max) return true;
  return !is_float(x->dtype()) && scalar_as<int64_t>(*value) == scalar_as<int64_t>(identity(op, x->dtype()));
}

/// The one value of an Int64 `x` that is being summed.
std::optional<Size> uniform_summand(Value x, ReduceOp op) {
  const auto iota = as_iota(x);
  if (op != ReduceOp::Sum || !iota || !is_uniform(*iota)) return std::nullopt;
  return iota->start;
}

Value multiple_of(Simplifier& make, const op::Iota& counts, const Size& summand) {
  const auto total = scaled(counts, summand);
  return total ? make.add(*total) : nullptr;
}

}  // namespace

Value simplify_reduce(Simplifier& make, Value x, const op::Reduce& reduce) {
  Shape shape = x->shape();
  Size count = 1;
  for (const int axis : reduce.axes) {
    count = count * shape[axis];
    shape[axis] = 1;
  }
  if (const auto summand = uniform_summand(x, reduce.op)) {
    return multiple_of(make, {shape, count, std::vector<Size>(shape.size())}, *summand);
  }
  if (count.lower_bound() < 1 || !is_fixed_point(x, reduce.op)) return nullptr;
  return make.full(shape, *uniform_value(x), x->dtype());
}

Value simplify_scan(Simplifier& make, Value x, const op::Scan& scan) {
  if (is_fixed_point(x, scan.op)) return x;
  const auto summand = uniform_summand(x, scan.op);
  if (!summand) return nullptr;
  op::Iota counts{x->shape(), 1, std::vector<Size>(x->rank())};
  counts.steps[scan.axis] = 1;
  return multiple_of(make, counts, *summand);
}

}  // namespace roost
