#pragma once

#include <map>
#include <span>
#include <string_view>

#include "frontend/onnx/call.h"

namespace roost::onnx {

/// One value for each output, in order. Those that the node does not want may be null or left off.
using Values = std::vector<Value>;

/// How every version of one operator becomes nodes.
class Lowering {
 public:
  /// An operator outside the default domain is named with its own, as in "com.microsoft.Gelu".
  constexpr Lowering(std::string_view name, Value (*function)(Call&)) : name_(name), to_value_(function) {}
  constexpr Lowering(std::string_view name, Values (*function)(Call&)) : name_(name), to_values_(function) {}
  constexpr Lowering(std::string_view name, Items (*function)(Call&)) : name_(name), to_items_(function) {}

  std::string_view name() const { return name_; }
  Items operator()(Call& call) const;

 private:
  std::string_view name_;
  Value (*to_value_)(Call&) = nullptr;
  Values (*to_values_)(Call&) = nullptr;
  Items (*to_items_)(Call&) = nullptr;
};

/// The table, by family.
std::span<const Lowering> activation_lowerings();
std::span<const Lowering> attention_lowerings();
std::span<const Lowering> cast_lowerings();
std::span<const Lowering> control_lowerings();
std::span<const Lowering> convolution_lowerings();
std::span<const Lowering> elementwise_lowerings();
std::span<const Lowering> factory_lowerings();
std::span<const Lowering> gather_lowerings();
std::span<const Lowering> learning_lowerings();
std::span<const Lowering> loss_lowerings();
std::span<const Lowering> microsoft_attention_lowerings();
std::span<const Lowering> microsoft_lowerings();
std::span<const Lowering> microsoft_quantization_lowerings();
std::span<const Lowering> norm_lowerings();
std::span<const Lowering> packing_lowerings();
std::span<const Lowering> pool_lowerings();
std::span<const Lowering> product_lowerings();
std::span<const Lowering> quantization_lowerings();
std::span<const Lowering> random_lowerings();
std::span<const Lowering> recurrent_lowerings();
std::span<const Lowering> reduction_lowerings();
std::span<const Lowering> resize_lowerings();
std::span<const Lowering> sampling_lowerings();
std::span<const Lowering> scatter_lowerings();
std::span<const Lowering> selection_lowerings();
std::span<const Lowering> sequence_lowerings();
std::span<const Lowering> shape_lowerings();
std::span<const Lowering> signal_lowerings();
std::span<const Lowering> slice_lowerings();
std::span<const Lowering> state_space_lowerings();
std::span<const Lowering> string_lowerings();

const std::map<std::string_view, const Lowering*>& all_lowerings();
/// Null if there is none.
const Lowering* find_lowering(std::string_view name);

}  // namespace roost::onnx
