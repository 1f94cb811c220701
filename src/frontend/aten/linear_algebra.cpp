#include <algorithm>

#include "frontend/aten/table.h"
#include "frontend/elimination.h"
#include "frontend/indexing.h"
#include "frontend/ordering.h"
#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term fold_last(const Term& x, ReduceOp op) {
  return x.with(drop_axes(x.builder(), x.builder().reduce(op, x, {-1}), {x->rank() - 1}));
}

Value transposed(Call& call, Value x, bool wanted = true) {
  return wanted ? call.builder.swap_axes(x, -1, -2) : x;
}

Value identity_like(GraphBuilder& builder, Value matrix) {
  const Shape square{matrix->size(-1), matrix->size(-1)};
  return builder.cast(builder.map(MapOp::Eq, {builder.iota(square, 0), builder.iota(square, 1)}),
                      matrix->dtype());
}

/// With the leading axes broadcast.
Eliminated solved(GraphBuilder& builder, Value matrix, Value right) {
  const auto leading = [](Value x) { return Shape(x->shape().begin(), x->shape().end() - 2); };
  const auto stretched = [&, batch = builder.broadcast_shape(leading(matrix), leading(right))](Value x) {
    Shape shape = batch;
    shape.insert(shape.end(), {x->size(-2), x->size(-1)});
    return builder.broadcast(x, shape);
  };
  return eliminate(builder, stretched(matrix), stretched(right));
}

/// As LAPACK has it: the place of the first pivot that `fails`, counted from 1, or else 0.
Value status(const Term& fails) {
  const Term place = fails.with(progression(fails.builder(), fails->size(-1), 1));
  const Term none = place.with(fails.builder().size_value(INT64_MAX));
  const Term first = fold_last(where(fails, place, none), ReduceOp::Min);
  return where(first == none, first.like(0), first).to(DType::Int32);
}

/// The forms whose names end in "_ex" report a failure in their last result. The others raise it.
Item with_status(Call& call, Value result, const Term& fails, std::string expectation) {
  GraphBuilder& builder = call.builder;
  if (call.flag("check_errors", !operator_name(call.target()).ends_with("_ex"))) {
    const Value any = builder.reduce(ReduceOp::Max, flatten(builder, fails), {0});
    builder.require({builder.measure(builder.cast(any, DType::Int64), {0, 0, 1})[0], Requirement::Test::Zero,
                     std::move(expectation)});
  }
  std::vector<Item> results(call.result_count());
  results.back() = {status(fails)};
  results.front() = {builder.cast(result, call.result_dtype())};
  return {results};
}

Value det(Call& call) { return determinant(call.builder, call.tensor("A")); }

Item signed_log_determinant(Call& call) {
  const Term pivots = eliminate(call.builder, call.tensor("A")).pivots;
  return list_of({fold_last(sign(pivots), ReduceOp::Product).to(call.result_dtype()),
                  fold_last(pivots.map(MapOp::Abs).map(MapOp::Log), ReduceOp::Sum).to(call.result_dtype())});
}

Item inverse(Call& call) {
  const Eliminated done =
      solved(call.builder, call.tensor("A"), identity_like(call.builder, call.tensor("A")));
  return with_status(call, done.solution, done.pivots == 0.0, "a matrix that is not singular");
}

Item solve(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value given = call.tensor("B");
  const bool from_right = !call.flag("left", true);
  const Value matrix = transposed(call, call.tensor("A"), from_right);
  const bool is_vector =
      given->rank() == 1 || given->shape() == Shape(matrix->shape().begin(), matrix->shape().end() - 1);
  const Eliminated done = solved(
      builder, matrix, is_vector ? unsqueeze(builder, given, -1) : transposed(call, given, from_right));
  const Value solution = is_vector ? drop_axes(builder, done.solution, {done.solution->rank() - 1})
                                   : transposed(call, done.solution, from_right);
  const bool is_stretched =
      done.pivots->rank() + 1 != matrix->rank() ||
      !std::equal(done.pivots->shape().begin(), done.pivots->shape().end(), matrix->shape().begin());
  return with_status(call, solution, (is_stretched ? eliminate(builder, matrix) : done).pivots == 0.0,
                     "a matrix that is not singular");
}

/// The half of an argument that `upper` names.
Value triangular(Call& call, std::string_view name, bool upper_by_default = false) {
  const Term matrix(call.builder, call.tensor(name));
  const bool is_upper = call.flag("upper", upper_by_default);
  if (!call.flag("unitriangular")) return triangle(call.builder, matrix, 0, is_upper);
  return matrix.with(triangle(call.builder, matrix, is_upper ? 1 : -1, is_upper)) +
         matrix.with(identity_like(call.builder, matrix));
}

Value solve_triangular(Call& call) {
  const bool from_right = !call.flag("left", true);
  const Value solution = solved(call.builder, transposed(call, triangular(call, "self"), from_right),
                                transposed(call, call.tensor("B"), from_right))
                             .solution;
  return call.builder.cast(transposed(call, solution, from_right), call.result_dtype());
}

/// The older form, which also gives its matrix back.
Item triangular_solve(Call& call) {
  const Value matrix = transposed(call, triangular(call, "A", true), call.flag("transpose"));
  const Value solution =
      call.builder.cast(solved(call.builder, matrix, call.self()).solution, call.result_dtype());
  Shape shape = solution->shape();
  shape.back() = matrix->size(-1);
  return list_of({solution, call.builder.broadcast(call.tensor("A"), shape)});
}

Item factor_cholesky(Call& call) {
  const bool is_upper = call.flag("upper");
  const Cholesky done = cholesky(call.builder, transposed(call, call.self(), is_upper));
  return with_status(call, transposed(call, done.lower, is_upper), ~(done.pivots > 0.0),
                     "a matrix that is positive definite");
}

Value solve_by_factor(Call& call, std::string_view factor, Value right) {
  const Value lower = transposed(call, triangular(call, factor), call.flag("upper"));
  const Value halfway = call.builder.cast(solved(call.builder, lower, right).solution, lower->dtype());
  return call.builder.cast(solved(call.builder, transposed(call, lower), halfway).solution,
                           call.result_dtype());
}

Value cholesky_solve(Call& call) { return solve_by_factor(call, "input2", call.self()); }
Value cholesky_inverse(Call& call) {
  return solve_by_factor(call, "self", identity_like(call.builder, call.self()));
}

/// The `p`-norm of `a - b` along the last axis.
Value distance(Call& call, Value a, Value b) {
  const Term gap =
      Term(call.builder, a).to(call.result_dtype()) - Term(call.builder, b).to(call.result_dtype());
  const int last = gap->rank() - 1;
  return drop_axes(call.builder, vector_norm(call.builder, gap, {last}, call.real("p", 2)), {last});
}

Value whole_distance(Call& call) {
  GraphBuilder& builder = call.builder;
  const Shape shape = builder.broadcast_shape(call.self()->shape(), call.tensor("other")->shape());
  return distance(call, flatten(builder, builder.broadcast(call.self(), shape)),
                  flatten(builder, builder.broadcast(call.tensor("other"), shape)));
}

Value cross_distances(Call& call) {
  call.ignore({"compute_mode"});
  return distance(call, unsqueeze(call.builder, call.tensor("x1"), -2),
                  unsqueeze(call.builder, call.tensor("x2"), -3));
}

Value pair_distances(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.self();
  const Shape square{x->size(0), x->size(0)};
  const Value is_pair = builder.map(MapOp::Lt, {builder.iota(square, 0), builder.iota(square, 1)});
  const std::vector<Value> pairs =
      unravel(builder, true_positions(builder, is_pair, floor_div(square[0] * (square[0] - 1), 2)), square);
  return distance(call, builder.gather(x, {pairs[0]}), builder.gather(x, {pairs[1]}));
}

Value bilinear(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value weight = call.tensor("weight");
  const Value matrix = merge_axes(builder, builder.swap_axes(weight, 0, 1), 1, 3);
  const Term left(builder, split_axis(builder, builder.matmul(call.tensor("input1"), matrix), -1,
                                      {weight->size(0), weight->size(2)}));
  const Term sum = fold_last(
      left.widened() * left.with(unsqueeze(builder, call.tensor("input2"), -2)).widened(), ReduceOp::Sum);
  return (call.has("bias") ? sum + call.operand("bias", sum->dtype()) : sum).to(call.result_dtype());
}

Value add_summed_products(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value product =
      builder.matmul(merge_axes(builder, builder.swap_axes(call.tensor("batch1"), 0, 1), 1, 3),
                     merge_axes(builder, call.tensor("batch2"), 0, 2));
  const Term scaled = call.scaled(Term(builder, product), "alpha");
  call.ignore({"self"});
  return call.real("beta", 1) == 0 ? scaled : scaled + call.scaled(Term(builder, call.self()), "beta");
}

constexpr Lowering table[] = {
    {"aten._cdist_forward", cross_distances},
    {"aten._pdist_forward", pair_distances},
    {"aten.addbmm", add_summed_products},
    {"aten.bilinear", bilinear},
    {"aten.cdist", cross_distances},
    {"aten.cholesky", factor_cholesky},
    {"aten.cholesky_inverse", cholesky_inverse},
    {"aten.cholesky_solve", cholesky_solve},
    {"aten.dist", whole_distance},
    {"aten.linalg_cholesky", factor_cholesky},
    {"aten.linalg_cholesky_ex", factor_cholesky},
    {"aten.linalg_det", det},
    {"aten.linalg_inv", inverse},
    {"aten.linalg_inv_ex", inverse},
    {"aten.linalg_slogdet", signed_log_determinant},
    {"aten.linalg_solve", solve},
    {"aten.linalg_solve_ex", solve},
    {"aten.linalg_solve_triangular", solve_triangular},
    {"aten.triangular_solve", triangular_solve},
};

}  // namespace

std::span<const Lowering> linear_algebra_lowerings() { return table; }

}  // namespace roost::aten
