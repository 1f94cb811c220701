#include <algorithm>
#include <numeric>

#include "frontend/aten/table.h"
#include "frontend/indexing.h"
#include "frontend/ordering.h"
#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// No `dim`, or an empty one, means every axis.
std::vector<int> reduced_axes(Call& call) {
  std::vector<int> axes = call.axes("dim", call.self()->rank());
  if (axes.empty()) {
    axes.resize(call.self()->rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::sort(axes);
  return axes;
}

Value keep_or_drop(Call& call, Value reduced) {
  return call.flag("keepdim") ? reduced : drop_axes(call.builder, reduced, reduced_axes(call));
}

/// The operand in the type of the result, which is the type that PyTorch accumulates from.
Value converted_self(Call& call) { return call.operand("self", call.result_dtype()); }

template <ReduceOp op>
Value fold(Call& call) {
  const Value x = converted_self(call);
  return keep_or_drop(call, call.builder.reduce(fold_for(op, x->dtype()), x, reduced_axes(call)));
}

template <ReduceOp op>
Value extreme(Call& call) {
  for (const int axis : reduced_axes(call)) call.require(less(0, call.self()->size(axis)));
  return fold<op>(call);
}

template <ReduceOp op>
Value extreme_position(Call& call) {
  const Value x = call.self();
  const std::vector<int> axes = reduced_axes(call);
  const int axis = axes.size() == 1 ? axes[0] : 0;
  const Value searched = axes.size() == 1 ? x : merge_axes(call.builder, x, 0, x->rank());
  call.require(less(0, searched->size(axis)));
  Shape kept = x->shape();
  for (const int gone : axes) kept[gone] = 1;
  return keep_or_drop(call, call.builder.reshape(arg_reduce(call.builder, op, searched, axis), kept));
}

/// `max` and `min`: of two tensors, of a whole tensor, or along an axis with the positions.
template <ReduceOp op>
Item extreme_in_any_form(Call& call) {
  if (call.has("other")) return (*find_lowering(op == ReduceOp::Max ? "aten.maximum" : "aten.minimum"))(call);
  return call.has("dim") ? list_of({extreme<op>(call), extreme_position<op>(call)}) : Item{extreme<op>(call)};
}

Item both_extremes(Call& call) {
  return list_of({extreme<ReduceOp::Min>(call), extreme<ReduceOp::Max>(call)});
}

template <ReduceOp op>
Value quantify(Call& call) {
  Value truth = call.operand("self", DType::Bool);
  // Here alone an empty list of axes reduces nothing.
  call.ignore({"keepdim"});
  if (!call.has("dim") || !call.list("dim").empty())
    truth = keep_or_drop(call, call.builder.reduce(op, truth, reduced_axes(call)));
  return call.builder.cast(truth, call.result_dtype());
}

Value count_nonzero(Call& call) {
  const Value ones = call.operand("self", DType::Bool).to(DType::Int64);
  return keep_or_drop(call, call.builder.reduce(ReduceOp::Sum, ones, reduced_axes(call)));
}

Value average(Call& call) {
  return keep_or_drop(call, call.builder.mean(converted_self(call), reduced_axes(call)));
}

template <bool root>
Value spread(Call& call) {
  const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
  const Term squared(call.builder, variance(call.builder, call.self(), reduced_axes(call), correction));
  return keep_or_drop(call, (root ? squared.map(MapOp::Sqrt) : squared).to(call.result_dtype()));
}

template <bool root>
Item spread_and_average(Call& call) {
  return list_of({spread<root>(call), average(call)});
}

Value logsumexp(Call& call) {
  return keep_or_drop(call, log_sum_exp(call.builder, converted_self(call), reduced_axes(call)));
}

Value norm(Call& call) {
  const double order = call.real(call.has("p") ? "p" : "ord", 2);
  return keep_or_drop(call, vector_norm(call.builder, converted_self(call), reduced_axes(call), order));
}

template <ReduceOp op>
Value accumulate(Call& call) {
  const Value x = converted_self(call);
  const int axis = call.axis("dim", x->rank());
  return x->rank() == 0 ? x : call.builder.scan(fold_for(op, x->dtype()), x, axis);
}

template <bool logarithm>
Value softmax(Call& call) {
  call.ignore({"half_to_float"});
  const Value x = converted_self(call);
  const Value rows = x->rank() == 0 ? call.builder.reshape(x, {1}) : x;
  const int axis = call.axis("dim", x->rank());
  return call.builder.reshape(
      logarithm ? log_softmax(call.builder, rows, axis) : call.builder.softmax(rows, axis), x->shape());
}

constexpr Lowering table[] = {
    {"aten._log_softmax", softmax<true>},
    {"aten._softmax", softmax<false>},
    {"aten.all", quantify<ReduceOp::Min>},
    {"aten.amax", extreme<ReduceOp::Max>},
    {"aten.amin", extreme<ReduceOp::Min>},
    {"aten.aminmax", both_extremes},
    {"aten.any", quantify<ReduceOp::Max>},
    {"aten.argmax", extreme_position<ReduceOp::Max>},
    {"aten.argmin", extreme_position<ReduceOp::Min>},
    {"aten.count_nonzero", count_nonzero},
    {"aten.cumprod", accumulate<ReduceOp::Product>},
    {"aten.cumsum", accumulate<ReduceOp::Sum>},
    {"aten.linalg_vector_norm", norm},
    {"aten.log_softmax", softmax<true>},
    {"aten.logsumexp", logsumexp},
    {"aten.max", extreme_in_any_form<ReduceOp::Max>},
    {"aten.mean", average},
    {"aten.min", extreme_in_any_form<ReduceOp::Min>},
    {"aten.norm", norm},
    {"aten.prod", fold<ReduceOp::Product>},
    {"aten.softmax", softmax<false>},
    {"aten.std", spread<true>},
    {"aten.std_mean", spread_and_average<true>},
    {"aten.sum", fold<ReduceOp::Sum>},
    {"aten.var", spread<false>},
    {"aten.var_mean", spread_and_average<false>},
};

}  // namespace

std::span<const Lowering> reduction_lowerings() { return table; }

}  // namespace roost::aten
