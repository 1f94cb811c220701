#include <algorithm>
#include <numeric>

#include "frontend/indexing.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"
#include "frontend/onnx/unsigned.h"
#include "frontend/statistics.h"
#include "ir/operator_table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)
using Axes = std::vector<int>;

template <Term (*formula)(const Term&, const Axes&)>
Value reduction(Call& call) {
  const Term x = call.tensor(0);
  Axes axes = call.axes("axes", 1, x->rank());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) {
    axes.resize(x->rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Value result = convert_to(formula(x, axes), x->dtype());
  return call.flag("keepdims", true) ? result : drop_axes(call.builder, result, axes);
}

template <ReduceOp op>
Term fold(const Term& x, const Axes& axes) {
  return x.with(x.builder().reduce(op, as_signed(x), axes));
}

template <ReduceOp op>
Term extreme(const Term& x, const Axes& axes) {
  return from_ordered(fold<op>(as_ordered(x), axes), x->dtype());
}

Term as_real(const Term& x) { return is_float(x->dtype()) ? x.widened() : convert_to(x, DType::Float64); }

Term average(const Term& x, const Axes& axes) {
  if (is_float(x->dtype())) return x.with(x.builder().mean(x, axes));
  Size count = 1;
  for (const int axis : axes) count = count * x->size(axis);
  const Term sum = from_signed(fold<ReduceOp::Sum>(as_signed(x).widened(), axes), x->dtype());
  return combine(MapOp::Div, sum, from_signed(x.with(x.builder().size_value(count)), x->dtype()));
}

Term sum_of_magnitudes(const Term& x, const Axes& axes) {
  return fold<ReduceOp::Sum>(x->dtype() == DType::UInt64 ? x : x.map(MapOp::Abs), axes);
}

Term sum_of_squares(const Term& x, const Axes& axes) {
  const Term wide = as_signed(x).widened();
  return fold<ReduceOp::Sum>(wide * wide, axes);
}

Term length(const Term& x, const Axes& axes) { return x.with(vector_norm(x.builder(), as_real(x), axes, 2)); }
Term log_sum(const Term& x, const Axes& axes) {
  return fold<ReduceOp::Sum>(as_real(x), axes).map(MapOp::Log);
}
Term soft_maximum(const Term& x, const Axes& axes) {
  return x.with(log_sum_exp(x.builder(), as_real(x), axes));
}

template <ReduceOp op>
Value extreme_position(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = as_ordered(call.tensor(0));
  const int axis = call.axis("axis", x->rank(), 0);
  const bool last = call.flag("select_last_index");
  Value position = arg_reduce(builder, op, last ? flip(builder, x, axis) : Value(x), axis);
  if (last) position = builder.map(MapOp::Sub, {builder.size_value(x->size(axis) - 1), position});
  return call.flag("keepdims", true) ? position : drop_axes(builder, position, {axis});
}

template <ReduceOp op>
Value accumulate(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term given = call.tensor(0);
  const int axis = normalize_axis(call.integer(1), given->rank());
  const bool reverse = call.flag("reverse");
  Value x = as_signed(given);
  if (reverse) x = flip(builder, x, axis);
  if (call.flag("exclusive"))
    x = builder.slice(builder.pad(x, axis, 1, 0, identity(op, x->dtype())), axis, 0, x->size(axis));
  x = builder.scan(op, x, axis);
  return from_signed(given.with(reverse ? flip(builder, x, axis) : x), given->dtype());
}

Value accumulate_logarithms(Call& call) {
  const Value x = expect_floats(call.tensor(0), "X");
  return running_log_sum_exp(call.builder, x, call.axis("axis", x->rank(), 0));
}

/// Before opset 13, a row was all of the axes from `axis` on.
template <Value (*formula)(GraphBuilder&, Value, int)>
Value along_rows(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = expect_floats(call.tensor(0), "the input");
  if (call.opset() >= 13) return formula(builder, x, call.axis("axis", x->rank(), -1));
  const int axis = call.axis("axis", x->rank(), 1);
  return builder.reshape(formula(builder, merge_axes(builder, x, axis, x->rank()), axis), x->shape());
}

Value softmax(GraphBuilder& builder, Value x, int axis) { return builder.softmax(x, axis); }

Value hardmax(GraphBuilder& builder, Value x, int axis) {
  const Value winner = arg_reduce(builder, ReduceOp::Max, x, axis);
  return builder.cast(builder.map(MapOp::Eq, {builder.iota(x->shape(), axis), winner}), x->dtype());
}

constexpr Lowering table[] = {
    {"ArgMax", extreme_position<ReduceOp::Max>},
    {"ArgMin", extreme_position<ReduceOp::Min>},
    {"CumProd", accumulate<ReduceOp::Product>},
    {"CumSum", accumulate<ReduceOp::Sum>},
    {"Hardmax", along_rows<hardmax>},
    {"LogCumSumExp", accumulate_logarithms},
    {"LogSoftmax", along_rows<log_softmax>},
    {"ReduceL1", reduction<sum_of_magnitudes>},
    {"ReduceL2", reduction<length>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<soft_maximum>},
    {"ReduceMax", reduction<extreme<ReduceOp::Max>>},
    {"ReduceMean", reduction<average>},
    {"ReduceMin", reduction<extreme<ReduceOp::Min>>},
    {"ReduceProd", reduction<fold<ReduceOp::Product>>},
    {"ReduceSum", reduction<fold<ReduceOp::Sum>>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
    {"Softmax", along_rows<softmax>},
};

}  // namespace

std::span<const Lowering> reduction_lowerings() { return table; }

}  // namespace roost::onnx
