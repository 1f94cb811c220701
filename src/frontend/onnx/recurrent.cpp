#include "frontend/recurrent.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

struct Named {
  Term (*function)(const Term& x, double alpha, double beta);
  /// The defaults of those that it takes.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

const Named& find_activation(std::string name) {
  static const std::map<std::string, Named> table{
      {"relu", {[](const Term& x, double, double) { return x.map(MapOp::Max, 0); }}},
      {"tanh", {[](const Term& x, double, double) { return x.map(MapOp::Tanh); }}},
      {"sigmoid", {[](const Term& x, double, double) { return x.map(MapOp::Sigmoid); }}},
      {"softsign", {[](const Term& x, double, double) { return x / (x.map(MapOp::Abs) + 1.0); }}},
      {"softplus", {[](const Term& x, double, double) { return softplus(x); }}},
      {"affine", {[](const Term& x, double a, double b) { return x * a + b; }, 1, 0}},
      {"leakyrelu", {[](const Term& x, double a, double) { return where(x < 0.0, x * a, x); }, 0.01}},
      {"thresholdedrelu", {[](const Term& x, double a, double) { return where(x > a, x, x.like(0)); }, 1}},
      {"scaledtanh", {[](const Term& x, double a, double b) { return (x * b).map(MapOp::Tanh) * a; }, 1, 1}},
      {"hardsigmoid", {[](const Term& x, double a, double b) { return clamp(x * a + b, 0, 1); }, 0.2, 0.5}},
      {"elu",
       {[](const Term& x, double a, double) { return where(x < 0.0, x.map(MapOp::Expm1) * a, x); }, 1}},
  };
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto found = table.find(name);
  if (found == table.end()) fail<UnsupportedError>("the activation '{}'", name);
  return found->second;
}

/// Each takes the next of the alphas and betas if it has a use for one.
std::vector<Activation> named_activations(Call& call) {
  std::vector<double> alphas = call.reals("activation_alpha");
  std::vector<double> betas = call.reals("activation_beta");
  const auto take_next = [](std::vector<double>& given, std::optional<double> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const double next = given.front();
    given.erase(given.begin());
    return next;
  };
  std::vector<Activation> activations;
  for (const std::string& name : call.texts("activations")) {
    const Named& named = find_activation(name);
    activations.emplace_back(
        [function = named.function, alpha = take_next(alphas, named.alpha),
         beta = take_next(betas, named.beta)](const Term& x) { return function(x, alpha, beta); });
  }
  return activations;
}

void choose_activations(Call& call, RecurrentLayer& layer, size_t direction) {
  std::vector<Activation*> roles{&layer.gate, &layer.candidate, &layer.output};
  if (layer.cell == Cell::Gru) roles.pop_back();
  if (layer.cell == Cell::Plain) roles = {&layer.candidate};
  const std::vector<Activation> named = named_activations(call);
  if (!named.empty() && named.size() < (direction + 1) * roles.size())
    fail<FormatError>("activations: expected {} for each direction, found {} in all", roles.size(),
                      named.size());
  for (size_t i = 0; i < roles.size() && !named.empty(); ++i) *roles[i] = named[direction * roles.size() + i];
  if (!call.has("clip")) return;
  for (Activation* role : {&layer.gate, &layer.candidate})
    *role = [plain = *role, limit = call.real("clip")](const Term& x) {
      return plain(clamp(x, -limit, limit));
    };
}

/// An input of the given shape, or null if it is absent.
Value shaped(Call& call, int input, std::string_view name, const Shape& expected) {
  return call.has(input) ? Value(expect_shape(call.parameter(input), name, expected)) : nullptr;
}

Value of_direction(GraphBuilder& builder, Value x, int direction) {
  return x == nullptr ? nullptr : drop_axes(builder, builder.slice(x, 0, direction, 1), {0});
}

RecurrentLayer read_layer(Call& call, Cell cell, int direction, int directions, const Size& units) {
  GraphBuilder& builder = call.builder;
  const Size rows = units * gate_count(cell);
  const auto own = [&](int input, std::string_view name, Shape shape) {
    shape.insert(shape.begin(), directions);
    return of_direction(builder, shaped(call, input, name, shape), direction);
  };
  RecurrentLayer layer{.cell = cell,
                       .input_weights = own(1, "W", {rows, call.tensor(0)->size(2)}),
                       .state_weights = own(2, "R", {rows, units})};
  if (const Value biases = own(3, "B", {2 * rows})) {
    layer.input_bias = builder.slice(biases, 0, 0, rows);
    layer.state_bias = builder.slice(biases, 0, rows, rows);
  }
  if (cell == Cell::Gru) {
    layer.blocks = {1, 0, 2};
    layer.resets_after_product = call.flag("linear_before_reset");
  } else if (cell == Cell::Lstm) {
    layer.blocks = {0, 2, 3, 1};
    layer.couples_gates = call.flag("input_forget");
    if (call.has(7)) layer.peepholes = builder.reshape(own(7, "P", {3 * units}), {3, units});
  }
  choose_activations(call, layer, direction);
  return layer;
}

template <Cell cell>
Values recurrent(Call& call) {
  GraphBuilder& builder = call.builder;
  call.ignore({"output_sequence"});
  expect_rank(expect_floats(call.tensor(0), "X"), "X", 3);
  expect_rank(call.parameter(2), "R", 3);
  const bool batch_first = call.flag("layout");
  const auto laid_out = [&](Value x) { return batch_first && x != nullptr ? builder.swap_axes(x, 0, 1) : x; };
  const std::string way = call.text("direction", "forward");
  if (way != "forward" && way != "reverse" && way != "bidirectional")
    fail<FormatError>("direction: expected forward, reverse or bidirectional, found '{}'", way);
  const int directions = way == "bidirectional" ? 2 : 1;
  const Value x = laid_out(call.tensor(0));
  const Size batch = x->size(1);
  const Size units = call.has("hidden_size") ? call.integer("hidden_size") : call.parameter(2)->size(2);
  const Value lengths = shaped(call, 4, "sequence_lens", {batch});
  const Shape state_shape = batch_first ? Shape{batch, directions, units} : Shape{directions, batch, units};

  std::vector<Values> parts(cell == Cell::Lstm ? 3 : 2);
  for (int direction = 0; direction < directions; ++direction) {
    RecurrentLayer layer = read_layer(call, cell, direction, directions, units);
    layer.runs_backward = way == "reverse" || direction == 1;
    Values state;
    for (int i = 0; i + 1 < std::ssize(parts); ++i) {
      const Value given =
          of_direction(builder, laid_out(shaped(call, 5 + i, "an initial state", state_shape)), direction);
      state.push_back(given != nullptr ? given : builder.full({batch, units}, 0.0, x->dtype()));
    }
    const LayerResult done = run_layer(builder, layer, x, state, lengths);
    parts[0].push_back(unsqueeze(builder, done.outputs, 1));
    for (size_t i = 0; i < state.size(); ++i) {
      Term last(builder, done.state[i]);
      // As in ONNX Runtime, a sequence of no steps ends in zeros.
      if (lengths != nullptr)
        last = where(last.with(unsqueeze(builder, lengths, 1)) > 0.0, last, last.like(0));
      parts[i + 1].push_back(unsqueeze(builder, last, 0));
    }
  }
  const Value outputs = builder.concat(parts[0], 1);
  Values results{batch_first ? move_axis(builder, outputs, 2, 0) : outputs};
  for (const Values& states : std::span(parts).subspan(1))
    results.push_back(laid_out(builder.concat(states, 0)));
  return results;
}

constexpr Lowering table[] = {
    {"GRU", recurrent<Cell::Gru>},
    {"LSTM", recurrent<Cell::Lstm>},
    {"RNN", recurrent<Cell::Plain>},
};

}  // namespace

std::span<const Lowering> recurrent_lowerings() { return table; }

}  // namespace roost::onnx
