#include "core/fail.h"
#include "frontend/aten/table.h"
#include "frontend/functions.h"

namespace roost::aten {
namespace {

/// Evaluates a formula in the operand's arithmetic type, as PyTorch's kernels do.
template <Term (*formula)(Call&, const Term&)>
Value activation(Call& call) {
  return formula(call, Term(call.builder, call.self()).widened()).to(call.self()->dtype());
}

Value relu(Call& call) { return Term(call.builder, call.self()).map(MapOp::Max, 0); }

Value gelu(Call& call) {
  return call.builder.map(call.text("approximate") == "tanh" ? MapOp::GeluTanh : MapOp::Gelu, {call.self()});
}

Value glu(Call& call) {
  const Term x(call.builder, call.self());
  const int axis = call.axis("dim", x->rank(), -1);
  const Size half = floor_div(x->size(axis), 2);
  call.require(equal(half * 2, x->size(axis)));
  return x.with(call.builder.slice(x, axis, 0, half)) *
         x.with(call.builder.slice(x, axis, half, half)).map(MapOp::Sigmoid);
}

Term silu(Call& /*call*/, const Term& x) { return frontend::silu(x); }
Term mish(Call& /*call*/, const Term& x) { return frontend::mish(x); }
Term log_sigmoid(Call& /*call*/, const Term& x) { return -softplus(-x); }
Term relu6(Call& /*call*/, const Term& x) { return clamp(x, 0, 6); }
Term hardsigmoid(Call& /*call*/, const Term& x) { return clamp(x + 3, 0, 6) / 6; }
Term hardswish(Call& call, const Term& x) { return x * hardsigmoid(call, x); }
Term hardtanh(Call& call, const Term& x) {
  return clamp(x, call.real("min_val", -1), call.real("max_val", 1));
}
Term leaky_relu(Call& call, const Term& x) {
  return frontend::leaky_relu(x, x.like(call.real("negative_slope", 0.01)));
}

Term elu(Call& call, const Term& x) {
  return exponential_linear(x, call.real("alpha", 1), call.real("scale", 1), call.real("input_scale", 1));
}

Term celu(Call& call, const Term& x) {
  return exponential_linear(x, call.real("alpha", 1), 1, 1 / call.real("alpha", 1));
}

Term selu(Call& /*call*/, const Term& x) {
  return exponential_linear(x, 1.6732632423543772, 1.0507009873554805, 1);
}

Term scaled_softplus(Call& call, const Term& x) {
  const double beta = call.real("beta", 1);
  return where(x * beta > call.real("threshold", 20), x, softplus(x * beta) / beta);
}

Term threshold(Call& call, const Term& x) {
  return where(x <= call.operand("threshold", x->dtype()), call.operand("value", x->dtype()), x);
}

Term hardshrink(Call& call, const Term& x) {
  return where(x.map(MapOp::Abs) <= call.real("lambd", 0.5), x.like(0), x);
}

Term softshrink(Call& call, const Term& x) {
  return x - clamp(x, -call.real("lambd", 0.5), call.real("lambd", 0.5));
}

Term prelu(Call& call, const Term& x) {
  const Term slopes = call.operand("weight", x->dtype());
  Shape shape(x->rank(), 1);
  if (x->rank() > 1) shape[1] = element_count(slopes->shape());
  return frontend::leaky_relu(x, x.with(call.builder.reshape(slopes, shape)));
}

Value dropout(Call& call) {
  const bool drops = call.real("p") != 0;
  if (call.flag("train", true) && drops) {
    fail<UnsupportedError>("in training mode; export the model after calling eval()");
  }
  return call.tensor(call.has("input") ? "input" : "self");
}

Item dropout_with_mask(Call& call) {
  const Value x = dropout(call);
  return list_of({x, call.builder.full(x->shape(), true, DType::Bool)});
}

constexpr Lowering table[] = {
    {"aten.alpha_dropout", dropout},
    {"aten.celu", activation<celu>},
    {"aten.dropout", dropout},
    {"aten.elu", activation<elu>},
    {"aten.feature_alpha_dropout", dropout},
    {"aten.feature_dropout", dropout},
    {"aten.gelu", gelu},
    {"aten.glu", glu},
    {"aten.hardshrink", activation<hardshrink>},
    {"aten.hardsigmoid", activation<hardsigmoid>},
    {"aten.hardswish", activation<hardswish>},
    {"aten.hardtanh", activation<hardtanh>},
    {"aten.leaky_relu", activation<leaky_relu>},
    {"aten.log_sigmoid", activation<log_sigmoid>},
    {"aten.mish", activation<mish>},
    {"aten.native_dropout", dropout_with_mask},
    {"aten.prelu", activation<prelu>},
    {"aten.relu", relu},
    {"aten.relu6", activation<relu6>},
    {"aten.selu", activation<selu>},
    {"aten.silu", activation<silu>},
    {"aten.softplus", activation<scaled_softplus>},
    {"aten.softshrink", activation<softshrink>},
    {"aten.threshold", activation<threshold>},
};

}  // namespace

std::span<const Lowering> activation_lowerings() { return table; }

}  // namespace roost::aten
