#pragma once

#include <array>
#include <functional>
#include <vector>

#include "frontend/term.h"

namespace roost::frontend {

using Activation = std::function<Term(const Term&)>;

enum class Cell : uint8_t { Plain, Gru, Lstm };
/// How many blocks of H rows a cell's weights have.
int gate_count(Cell cell);

/// One direction of one layer, with G gates of H units each and a hidden state of P elements.
struct RecurrentLayer {
  Cell cell = Cell::Plain;
  /// Which block of the weights is a GRU's reset, update and candidate, or an LSTM's input, forget, candidate
  /// and output.
  std::array<int, 4> blocks{0, 1, 2, 3};
  /// [G * H, I] and [G * H, P].
  Value input_weights = nullptr;
  Value state_weights = nullptr;
  /// Each of these may be null. The biases are [G * H]. Only an LSTM has peepholes, which are [3, H] for the
  /// input, output and forget gates, or a projection [P, H].
  Value input_bias = nullptr;
  Value state_bias = nullptr;
  Value peepholes = nullptr;
  Value projection = nullptr;

  /// A plain cell uses only `candidate`, and only an LSTM uses `output`.
  Activation gate = [](const Term& x) { return x.map(MapOp::Sigmoid); };
  Activation candidate = [](const Term& x) { return x.map(MapOp::Tanh); };
  Activation output = candidate;
  /// A GRU's reset gate scales the product of the state, not the state itself.
  bool resets_after_product = true;
  /// An LSTM forgets what its input gate lets in.
  bool couples_gates = false;
  bool runs_backward = false;
};

struct LayerResult {
  /// [T, B, P]
  Value outputs;
  /// The hidden state [B, P], then an LSTM's cell [B, H].
  std::vector<Value> state;
};

/// Runs over `x` [T, B, I]. If there are `lengths` [B], the steps past each one give zeros and keep the
/// state.
LayerResult run_layer(GraphBuilder& builder, const RecurrentLayer& layer, Value x, std::vector<Value> state,
                      Value lengths = nullptr);

}  // namespace roost::frontend
