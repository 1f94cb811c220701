#include "frontend/onnx/activations.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "frontend/functions.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

struct Parameter {
  std::string_view attribute;
  double fallback = 0;
};

struct Activation {
  std::string_view name;
  Term (*formula)(const Term& x, double first, double second);
  std::array<Parameter, 2> parameters = {};
};

template <Term (*formula)(const Term&)>
Term plain(const Term& x, double /*first*/, double /*second*/) {
  return formula(x);
}

template <MapOp op>
Term mapped(const Term& x) {
  return x.map(op);
}

Term relu(const Term& x) { return x.map(MapOp::Max, 0); }
Term softsign(const Term& x) { return x / (x.map(MapOp::Abs) + 1); }
Term hard_sigmoid(const Term& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
Term hard_swish(const Term& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Term elu(const Term& x, double alpha, double /*second*/) { return exponential_linear(x, alpha, 1, 1); }
Term celu(const Term& x, double alpha, double /*second*/) {
  return exponential_linear(x, alpha, 1, 1 / alpha);
}
Term selu(const Term& x, double alpha, double gamma) { return exponential_linear(x, alpha, gamma, 1); }
Term leaky(const Term& x, double alpha, double /*second*/) { return leaky_relu(x, x.like(alpha)); }
Term swish(const Term& x, double alpha, double /*second*/) { return x * (x * alpha).map(MapOp::Sigmoid); }
Term thresholded(const Term& x, double alpha, double /*second*/) { return where(x > alpha, x, x.like(0)); }
Term affine(const Term& x, double alpha, double beta) { return x * alpha + beta; }
Term scaled_tanh(const Term& x, double alpha, double beta) { return (x * beta).map(MapOp::Tanh) * alpha; }

constexpr Activation activations[] = {
    {"Affine", affine, {{{"alpha", 1}, {"beta", 0}}}},
    {"Celu", celu, {{{"alpha", 1}}}},
    {"Clip", frontend::clamp, {{{"min", -0x1.fffffep127}, {"max", 0x1.fffffep127}}}},
    {"Elu", elu, {{{"alpha", 1}}}},
    {"HardSigmoid", hard_sigmoid, {{{"alpha", 0.2}, {"beta", 0.5}}}},
    {"HardSwish", plain<hard_swish>},
    {"LeakyRelu", leaky, {{{"alpha", 0.01}}}},
    {"Mish", plain<frontend::mish>},
    {"QuickGelu", swish, {{{"alpha", 1.702}}}},
    {"Relu", plain<relu>},
    {"ScaledTanh", scaled_tanh, {{{"alpha", 1}, {"beta", 1}}}},
    {"Selu", selu, {{{"alpha", 1.6732631921768188}, {"gamma", 1.0507010221481323}}}},
    {"Sigmoid", plain<mapped<MapOp::Sigmoid>>},
    {"Softplus", plain<frontend::softplus>},
    {"Softsign", plain<softsign>},
    {"Swish", swish, {{{"alpha", 1}}}},
    {"Tanh", plain<mapped<MapOp::Tanh>>},
    {"ThresholdedRelu", thresholded, {{{"alpha", 1}}}},
};

constexpr size_t position_of(std::string_view name) {
  return std::ranges::find(activations, name, &Activation::name) - std::begin(activations);
}

template <size_t position>
Value by_attributes(Call& call) {
  const Activation& activation = activations[position];
  std::vector<double> values;
  for (const Parameter& parameter : activation.parameters) {
    if (!parameter.attribute.empty()) values.push_back(call.real(parameter.attribute, parameter.fallback));
  }
  return activate(call.tensor(0), activation.name, values);
}

Value rectify(Call& call) { return relu(call.tensor(0)); }

MapOp gelu_of(Call& call) {
  const std::string approximate = call.text("approximate", "none");
  if (approximate != "none" && approximate != "tanh")
    fail<FormatError>("expected approximate to be 'none' or 'tanh', found '{}'", approximate);
  return approximate == "tanh" ? MapOp::GeluTanh : MapOp::Gelu;
}

Value gelu(Call& call) { return call.tensor(0).map(gelu_of(call)); }

Term gate(Call& call) { return expect_floats(call.tensor(0), "A").widened(); }

Value gated(Call& call, const Term& opening) {
  const Term value = expect_shape(call.tensor(1), "B", opening->shape());
  return (opening * value.widened()).to(value->dtype());
}

Value gelu_gated(Call& call) { return gated(call, gate(call).map(gelu_of(call))); }
Value swish_gated(Call& call) { return gated(call, swish(gate(call), call.real("alpha", 1), 0)); }

Value prelu(Call& call) {
  const Term x = call.tensor(0);
  Value slope = call.parameter(1);
  if (x->dtype() == DType::UInt64) return x;
  if (call.opset() < 7 && slope->rank() == 1 && x->rank() > 2) {
    Shape per_channel = slope->shape();
    per_channel.resize(x->rank() - 1, 1);
    slope = call.builder.reshape(slope, per_channel);
  }
  return leaky_relu(x, x.with(call.builder.broadcast(slope, x->shape())));
}

Value shrink(Call& call) {
  const Term given = call.tensor(0);
  const Term x = is_float(given->dtype()) ? given.widened() : convert_to(given, DType::Float64);
  const double limit = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return convert_to(where(x < -limit, x + bias, where(x > limit, x - bias, x.like(0))), given->dtype());
}

constexpr Lowering table[] = {
    {"Celu", by_attributes<position_of("Celu")>},
    {"Elu", by_attributes<position_of("Elu")>},
    {"GeGLU", gelu_gated},
    {"Gelu", gelu},
    {"HardSigmoid", by_attributes<position_of("HardSigmoid")>},
    {"HardSwish", by_attributes<position_of("HardSwish")>},
    {"LeakyRelu", by_attributes<position_of("LeakyRelu")>},
    {"Mish", by_attributes<position_of("Mish")>},
    {"PRelu", prelu},
    {"Relu", rectify},
    {"Selu", by_attributes<position_of("Selu")>},
    {"Shrink", shrink},
    {"Softplus", by_attributes<position_of("Softplus")>},
    {"Softsign", by_attributes<position_of("Softsign")>},
    {"SwiGLU", swish_gated},
    {"Swish", by_attributes<position_of("Swish")>},
    {"ThresholdedRelu", by_attributes<position_of("ThresholdedRelu")>},
    {"com.microsoft.QuickGelu", by_attributes<position_of("QuickGelu")>},
};

}  // namespace

Term activate(const Term& x, std::string_view name, std::span<const double> parameters) {
  const size_t position = position_of(name);
  if (position == std::size(activations)) fail<UnsupportedError>("with the activation '{}'", name);
  const Activation& activation = activations[position];
  const auto parameter = [&](size_t i) {
    return i < parameters.size() ? parameters[i] : activation.parameters.at(i).fallback;
  };
  return activation.formula(expect_floats(x, "the input").widened(), parameter(0), parameter(1))
      .to(x->dtype());
}

std::span<const Lowering> activation_lowerings() { return table; }

}  // namespace roost::onnx
