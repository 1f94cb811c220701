#include <limits>
#include <numeric>

#include "core/fail.h"
#include "frontend/aten/table.h"

#include "frontend/statistics.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

int first_normalized_axis(Call& call) {
  return call.tensor("input")->rank() - static_cast<int>(call.sizes("normalized_shape").size());
}

Value normalize_last_axes(Call& call, op::Norm attributes) {
  return normalize_from(call.builder, call.tensor("input"), first_normalized_axis(call),
                        call.optional_tensor("weight"), call.optional_tensor("bias"), attributes);
}

Value layer_norm(Call& call) {
  call.ignore({"cudnn_enable"});
  return normalize_last_axes(call, {.epsilon = call.real("eps", 1e-5), .centered = true});
}

Value rms_norm(Call& call) {
  const bool is_double = call.tensor("input")->dtype() == DType::Float64;
  const double epsilon =
      is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return normalize_last_axes(call, {.epsilon = call.real("eps", epsilon), .centered = false});
}

ChannelAffine affine_of(Call& call) { return {call.optional_tensor("weight"), call.optional_tensor("bias")}; }

Value normalize_groups(Call& call) {
  call.ignore({"cudnn_enabled", "N", "C", "HxW"});
  return group_norm(call.builder, call.tensor("input"), call.size(call.has("group") ? "group" : "num_groups"),
                    affine_of(call), call.real("eps", 1e-5));
}

/// Whether the statistics come from the input. With running statistics beside them, that is training.
bool uses_input_statistics(Call& call, std::string_view flag) {
  call.ignore({"momentum", "cudnn_enabled"});
  if (call.flag(flag) && call.has("running_mean")) {
    fail<UnsupportedError>("in training mode; export the model after calling eval()");
  }
  return call.flag(flag);
}

Value normalize_batch(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor("input");
  if (!uses_input_statistics(call, "training")) {
    return batch_norm(builder, x, call.tensor("running_mean"), call.tensor("running_var"), affine_of(call),
                      call.real("eps"));
  }
  const auto [mean, variance] = channel_moments(builder, x);
  return batch_norm(builder, x, mean, variance, affine_of(call), call.real("eps"));
}

Value normalize_instances(Call& call) {
  if (!uses_input_statistics(call, "use_input_stats")) return normalize_batch(call);
  const Value x = call.tensor("input");
  return group_norm(call.builder, x, x->size(1), affine_of(call), call.real("eps"));
}

/// The forms that also return the statistics that the backward pass needs, which are not computed.
template <Value (*lowering)(Call&)>
Item with_saved_statistics(Call& call) {
  std::vector<Item> results(call.result_count());
  results.at(0) = {lowering(call)};
  return {results};
}

/// Also gives each row's mean, and one over its deviation.
Item layer_norm_with_statistics(Call& call) {
  const Term x = Term(call.builder, call.tensor("input")).widened();
  std::vector<int> axes(x->rank() - first_normalized_axis(call));
  std::iota(axes.begin(), axes.end(), first_normalized_axis(call));
  const Term scale = (x.with(variance(call.builder, x, axes, 0)) + call.real("eps")).map(MapOp::Rsqrt);
  return list_of({layer_norm(call), x.with(call.builder.mean(x, axes)).to(call.result_dtype(1)),
                  scale.to(call.result_dtype(2))});
}

constexpr Lowering table[] = {
    {"aten._native_batch_norm_legit", with_saved_statistics<normalize_batch>},
    {"aten._native_batch_norm_legit_functional", with_saved_statistics<normalize_batch>},
    {"aten._native_batch_norm_legit_no_training", with_saved_statistics<normalize_batch>},
    {"aten.batch_norm", normalize_batch},
    {"aten.group_norm", normalize_groups},
    {"aten.instance_norm", normalize_instances},
    {"aten.layer_norm", layer_norm},
    {"aten.native_batch_norm", with_saved_statistics<normalize_batch>},
    {"aten.native_group_norm", with_saved_statistics<normalize_groups>},
    {"aten.native_layer_norm", layer_norm_with_statistics},
    {"aten.rms_norm", rms_norm},
};

}  // namespace

std::span<const Lowering> norm_lowerings() { return table; }

}  // namespace roost::aten
