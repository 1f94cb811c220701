#include "backends/dla/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "target/registry.h"

namespace roost::dla {
namespace {

using Refusal = std::optional<std::string>;

constexpr int64_t largest_batch = 4096;
constexpr int64_t largest_size = 8192;
/// The architecture of a core that may compute the model's wider floats in float16.
constexpr std::string_view narrowing = "DLA, fp16";

bool is_constant(Value value) {
  return !value->is<op::Input>() && std::ranges::all_of(value->inputs, is_constant);
}

/// Each of these is one layer to the DLA, though a comparison and a choice to Roost.
bool is_leaky_activation(const Node& node) {
  return node.source == "aten.leaky_relu" || node.source == "aten.prelu";
}

Refusal check_map(const Node& node, MapOp op) {
  constexpr std::array supported{MapOp::Cast, MapOp::Neg, MapOp::Add,     MapOp::Sub, MapOp::Mul,
                                 MapOp::Min,  MapOp::Max, MapOp::Sigmoid, MapOp::Tanh};
  const bool is_scale = op == MapOp::Div && is_constant(node.inputs[1]);
  if (std::ranges::count(supported, op) > 0 || is_scale || is_leaky_activation(node)) return std::nullopt;
  return "the DLA has no layer for " + to_string(op);
}

Refusal check_convolution(const Node& node, const op::Conv& conv) {
  const auto fits = [](const op::WindowAxis& axis) { return axis.size <= 32 && axis.stride <= 8; };
  if (!is_constant(node.inputs[1])) return "the DLA convolves only with constant weights";
  if (conv.window.size() == 2 && std::ranges::all_of(conv.window, fits)) return std::nullopt;
  return "the DLA convolves in 2-D, with windows of up to 32 and strides of up to 8";
}

Refusal check_layer(const Node& node) {
  if (const auto* map = node.as<op::Map>()) return check_map(node, map->op);
  if (const auto* conv = node.as<op::Conv>()) return check_convolution(node, *conv);
  if (node.is<op::MatMul>() && !is_constant(node.inputs[1]))
    return "the DLA multiplies only by a constant matrix";
  if (node.is<op::Concat>() && node.as<op::Concat>()->axis != 1)
    return "the DLA concatenates only along the channels";
  if (node.is<op::MatMul>() || node.is<op::Concat>() || node.is<op::Softmax>() || node.is<op::Slice>() ||
      node.is<op::Reshape>() || node.is<op::Transpose>() || node.is<op::Broadcast>() ||
      node.is<op::Constant>()) {
    return std::nullopt;
  }
  const char* what = node.is<op::Attention>() ? "attention"
                     : node.is<op::Norm>()    ? "layer and RMS norms"
                     : node.is<op::Gather>()  ? "gathering"
                     : node.is<op::Reduce>()  ? "reductions"
                                              : "this operator";
  return fmt::format("the DLA has no layer for {}", what);
}

Refusal check_dtype(DType dtype, bool narrows) {
  if (dtype == DType::Float16 || dtype == DType::Int8 || (dtype == DType::Float32 && narrows))
    return std::nullopt;
  return fmt::format("the DLA computes in float16 and int8, not {}{}", to_string(dtype),
                     dtype == DType::Float32 ? " (precision fp16 allows it)" : "");
}

Refusal check_shape(const Shape& shape, bool has_batch) {
  if (!is_static(shape)) return "the DLA needs static shapes";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_batch = has_batch && axis == 0 && shape.size() > 1;
    if (const int64_t most = is_batch ? largest_batch : largest_size; shape[axis].constant() > most) {
      return fmt::format("the DLA takes a {} of at most {}, not {}", is_batch ? "batch" : "size", most,
                         shape[axis].constant());
    }
  }
  return std::nullopt;
}

class Limits : public Placeholder {
 public:
  std::string kind() const override { return "dla"; }

  DeviceDescription describe(const Device& device, const CompileOptions& options) override {
    return {.device = device,
            .name = "NVIDIA DLA",
            .architecture = std::string(options.precision == Precision::Float16 ? narrowing : "DLA"),
            .present = false};
  }

  Refusal refusal(const Node& node, const DeviceDescription& description) const override {
    if (Refusal reason = check_layer(node)) return reason;
    std::vector<Value> values{&node};
    values.insert(values.end(), node.inputs.begin(), node.inputs.end());
    for (const Value value : values) {
      if (value->dtype() == DType::Bool && is_leaky_activation(node)) continue;
      if (Refusal reason = check_dtype(value->dtype(), description.architecture == narrowing)) return reason;
      if (Refusal reason = check_shape(value->shape(), !is_constant(value))) return reason;
    }
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<Backend> make_placeholder() { return std::make_unique<Limits>(); }

}  // namespace roost::dla
