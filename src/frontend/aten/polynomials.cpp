// The orthogonal polynomials of torch.special, by their three-term recurrences.
#include <algorithm>

#include "frontend/aten/table.h"
#include "frontend/iteration.h"
#include "frontend/ordering.h"

namespace roost::aten {
namespace {

/// Gives p[k + 1] from p[k] and p[k - 1].
using Rule = Term (*)(const Term& x, const Term& k, const Term& current, const Term& previous);

Term chebyshev(const Term& x, const Term& /*k*/, const Term& current, const Term& previous) {
  return x * current * 2.0 - previous;
}
Term hermite(const Term& x, const Term& k, const Term& current, const Term& previous) {
  return (x * current - k * previous) * 2.0;
}
Term monic_hermite(const Term& x, const Term& k, const Term& current, const Term& previous) {
  return x * current - k * previous;
}
Term laguerre(const Term& x, const Term& k, const Term& current, const Term& previous) {
  return ((k * 2.0 + 1.0 - x) * current - k * previous) / (k + 1.0);
}
Term legendre(const Term& x, const Term& k, const Term& current, const Term& previous) {
  return ((k * 2.0 + 1.0) * x * current - k * previous) / (k + 1.0);
}

/// p[0] is 1 and p[1] is slope * x + level. A shifted one takes 2 * x - 1 for x. A negative degree gives 0.
template <Rule rule, int slope, int level, bool is_shifted = false>
Value polynomial(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term given = call.operand("x", call.result_dtype()).to(DType::Float64);
  const Term x = is_shifted ? given * 2.0 - 1.0 : given;
  const Term degree = call.operand("n", DType::Int64);
  const Shape shape = builder.broadcast_shape(x->shape(), degree->shape());
  const Term highest = degree.with(builder.reduce(ReduceOp::Max, frontend::flatten(builder, degree), {0}));
  const Size steps = call.item("n").scalar()
                         ? std::max<int64_t>(call.integer("n"), 0)
                         : builder.measure(highest.map(MapOp::Max, 0), {0, 4, GraphBuilder::largest_size})[0];
  const auto step = [&](const Term& trip, const std::vector<Value>& state, frontend::Captures& capture) {
    const Term lower = trip.with(state[0]);
    const Term upper = trip.with(state[1]);
    const Term next = rule(trip.with(capture(x)), (trip + 1.0).to(DType::Float64), upper, lower);
    return frontend::Iterated{{where(trip < trip.with(capture(degree)), upper, lower), next}};
  };
  const std::vector<Value> start{builder.full(shape, 1.0, DType::Float64),
                                 builder.broadcast(x * double{slope} + double{level}, shape)};
  return where(degree < 0.0, x.like(0), x.with(frontend::iterate(builder, steps, start, step).state[0]))
      .to(call.result_dtype());
}

constexpr Lowering table[] = {
    {"aten.special_chebyshev_polynomial_t", polynomial<chebyshev, 1, 0>},
    {"aten.special_chebyshev_polynomial_u", polynomial<chebyshev, 2, 0>},
    {"aten.special_chebyshev_polynomial_v", polynomial<chebyshev, 2, -1>},
    {"aten.special_chebyshev_polynomial_w", polynomial<chebyshev, 2, 1>},
    {"aten.special_hermite_polynomial_h", polynomial<hermite, 2, 0>},
    {"aten.special_hermite_polynomial_he", polynomial<monic_hermite, 1, 0>},
    {"aten.special_laguerre_polynomial_l", polynomial<laguerre, -1, 1>},
    {"aten.special_legendre_polynomial_p", polynomial<legendre, 1, 0>},
    {"aten.special_shifted_chebyshev_polynomial_t", polynomial<chebyshev, 1, 0, true>},
    {"aten.special_shifted_chebyshev_polynomial_u", polynomial<chebyshev, 2, 0, true>},
    {"aten.special_shifted_chebyshev_polynomial_v", polynomial<chebyshev, 2, -1, true>},
    {"aten.special_shifted_chebyshev_polynomial_w", polynomial<chebyshev, 2, 1, true>},
};

}  // namespace

std::span<const Lowering> polynomial_lowerings() { return table; }

}  // namespace roost::aten
