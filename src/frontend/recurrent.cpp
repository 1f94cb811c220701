#include "frontend/recurrent.h"

#include "frontend/indexing.h"
#include "frontend/iteration.h"

namespace roost::frontend {
namespace {

/// One step of a layer. `fed` is what the step's input adds to every gate.
class Stepper {
 public:
  Stepper(const RecurrentLayer& layer, const Term& fed, Captures& capture)
      : layer_(layer),
        builder_(fed.builder()),
        fed_(fed),
        capture_(capture),
        units_(floor_div(fed->size(1), gate_count(layer.cell))) {}

  std::vector<Value> advance(const std::vector<Value>& state) const {
    const Term hidden = fed_.with(state[0]);
    if (layer_.cell == Cell::Lstm) return lstm(hidden, fed_.with(state[1]));
    return {layer_.cell == Cell::Gru ? gru(hidden) : layer_.candidate(fed_ + recalled(hidden))};
  }

 private:
  Value block(Value gates, int axis, int role) const {
    return gates == nullptr ? nullptr : builder_.slice(gates, axis, units_ * layer_.blocks.at(role), units_);
  }
  Term part(const Term& gates, int role) const { return gates.with(block(gates, 1, role)); }

  Term product(const Term& x, Value weights, Value bias = nullptr) const {
    return x.with(builder_.matmul(x, builder_.swap_axes(weights, 0, 1), bias));
  }
  Term recalled(const Term& hidden) const {
    return product(hidden, capture_(layer_.state_weights), capture_(layer_.state_bias));
  }

  Term gru(const Term& hidden) const {
    const auto recalled_for = [&](int role, const Term& x) {
      if (layer_.resets_after_product) return part(recalled(x), role);
      return product(x, block(capture_(layer_.state_weights), 0, role),
                     block(capture_(layer_.state_bias), 0, role));
    };
    const Term reset = layer_.gate(part(fed_, 0) + recalled_for(0, hidden));
    const Term update = layer_.gate(part(fed_, 1) + recalled_for(1, hidden));
    const Term candidate =
        layer_.candidate(part(fed_, 2) + (layer_.resets_after_product ? reset * recalled_for(2, hidden)
                                                                      : recalled_for(2, reset * hidden)));
    return candidate + update * (hidden - candidate);
  }

  std::vector<Value> lstm(const Term& hidden, const Term& cell) const {
    const Term gates = fed_ + recalled(hidden);
    const auto gate = [&](int role, int peephole, const Term& seen) {
      if (layer_.peepholes == nullptr) return layer_.gate(part(gates, role));
      return layer_.gate(part(gates, role) +
                         seen * seen.with(builder_.slice(capture_(layer_.peepholes), 0, peephole, 1)));
    };
    const Term input = gate(0, 0, cell);
    const Term forget = layer_.couples_gates ? input.like(1) - input : gate(1, 2, cell);
    const Term next_cell = forget * cell + input * layer_.candidate(part(gates, 2));
    const Term next = gate(3, 1, next_cell) * layer_.output(next_cell);
    return {layer_.projection == nullptr ? next : product(next, capture_(layer_.projection)), next_cell};
  }

  const RecurrentLayer& layer_;
  GraphBuilder& builder_;
  Term fed_;
  Captures& capture_;
  Size units_;
};

}  // namespace

int gate_count(Cell cell) { return cell == Cell::Lstm ? 4 : (cell == Cell::Gru ? 3 : 1); }

LayerResult run_layer(GraphBuilder& builder, const RecurrentLayer& layer, Value x, std::vector<Value> state,
                      Value lengths) {
  const Size& steps = x->size(0);
  builder.require({steps - 1, Requirement::Test::NonNegative, "a recurrent layer to take at least one step"});
  const Value fed = builder.matmul(x, builder.swap_axes(layer.input_weights, 0, 1), layer.input_bias);
  const auto step = [&](const Term& trip, const std::vector<Value>& before, Captures& capture) {
    GraphBuilder& inner = trip.builder();
    const Term time = layer.runs_backward ? trip.with(inner.size_value(steps - 1)) - trip : trip;
    Iterated next{Stepper(layer, trip.with(inner.gather(capture(fed), {time})), capture).advance(before)};
    next.emitted = {next.state[0]};
    if (lengths == nullptr) return next;
    const Term is_live = time < trip.with(unsqueeze(inner, capture(lengths), 1)).to(DType::Int64);
    const Term hidden = trip.with(next.state[0]);
    next.emitted = {where(is_live, hidden, hidden.like(0))};
    for (size_t i = 0; i < before.size(); ++i)
      next.state[i] = where(is_live, trip.with(next.state[i]), trip.with(before[i]));
    return next;
  };
  const Iterated done = iterate(builder, steps, std::move(state), step);
  return {layer.runs_backward ? flip(builder, done.emitted[0], 0) : done.emitted[0], done.state};
}

}  // namespace roost::frontend
