#include "frontend/recurrent.h"

#include <utility>

#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// `weights` has the two matrices, then any biases, then any projection.
RecurrentLayer layer_of(Cell cell, std::span<const Value> weights) {
  RecurrentLayer layer{.cell = cell, .input_weights = weights[0], .state_weights = weights[1]};
  if (weights.size() >= 4) {
    layer.input_bias = weights[2];
    layer.state_bias = weights[3];
  }
  if (weights.size() % 2 == 1) layer.projection = weights.back();
  return layer;
}

template <Cell cell, bool rectifies = false>
Item recurrent(Call& call) {
  GraphBuilder& builder = call.builder;
  call.ignore({"has_biases", "train"});
  if (call.real("dropout") != 0 && call.flag("train"))
    fail<UnsupportedError>("in training mode; export the model after calling eval()");
  const auto laid_out = [&](Value x) { return call.flag("batch_first") ? builder.swap_axes(x, 0, 1) : x; };
  Value x = laid_out(call.tensor("input"));
  const std::vector<Value> weights = call.tensors("params");
  const std::vector<Value> initial = call.tensors("hx");
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const int64_t count = call.integer("num_layers") * directions;
  if (count < 1 || std::ssize(weights) / count < 2 || initial.size() != (cell == Cell::Lstm ? 2 : 1))
    fail<FormatError>("expected weights and states for {} layers", count);
  const size_t each = weights.size() / count;

  std::vector<std::vector<Value>> finals(initial.size());
  std::vector<Value> outputs;
  for (int64_t index = 0; index < count; ++index) {
    RecurrentLayer layer = layer_of(cell, std::span(weights).subspan(index * each, each));
    layer.runs_backward = index % directions == 1;
    if (rectifies) layer.candidate = [](const Term& sum) { return sum.map(MapOp::Max, 0); };
    std::vector<Value> state;
    state.reserve(initial.size());
    for (const Value all : initial) state.push_back(drop_axes(builder, builder.slice(all, 0, index, 1), {0}));
    const LayerResult done = run_layer(builder, layer, x, state);
    for (size_t i = 0; i < state.size(); ++i) finals[i].push_back(unsqueeze(builder, done.state[i], 0));
    outputs.push_back(done.outputs);
    if (std::ssize(outputs) == directions) x = builder.concat(std::exchange(outputs, {}), 2);
  }
  std::vector<Value> results{laid_out(x)};
  for (const std::vector<Value>& parts : finals) results.push_back(builder.concat(parts, 0));
  return list_of(results);
}

constexpr Lowering table[] = {
    {"aten.gru", recurrent<Cell::Gru>},
    {"aten.lstm", recurrent<Cell::Lstm>},
    {"aten.rnn_relu", recurrent<Cell::Plain, true>},
    {"aten.rnn_tanh", recurrent<Cell::Plain>},
};

}  // namespace

std::span<const Lowering> recurrent_lowerings() { return table; }

}  // namespace roost::aten
