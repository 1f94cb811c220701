#include "frontend/onnx/table.h"

#include <map>

namespace roost::onnx {

Items Lowering::operator()(Call& call) const {
  if (to_items_ != nullptr) return to_items_(call);
  Items items;
  for (const Value value : to_value_ != nullptr ? Values{to_value_(call)} : to_values_(call))
    items.push_back({value});
  return items;
}

const std::map<std::string_view, const Lowering*>& all_lowerings() {
  static const auto table = [] {
    std::map<std::string_view, const Lowering*> by_name;
    for (const std::span<const Lowering> family : {
             activation_lowerings(),
             attention_lowerings(),
             cast_lowerings(),
             control_lowerings(),
             convolution_lowerings(),
             elementwise_lowerings(),
             factory_lowerings(),
             gather_lowerings(),
             learning_lowerings(),
             loss_lowerings(),
             microsoft_attention_lowerings(),
             microsoft_lowerings(),
             microsoft_quantization_lowerings(),
             norm_lowerings(),
             packing_lowerings(),
             pool_lowerings(),
             product_lowerings(),
             quantization_lowerings(),
             random_lowerings(),
             recurrent_lowerings(),
             reduction_lowerings(),
             resize_lowerings(),
             sampling_lowerings(),
             scatter_lowerings(),
             selection_lowerings(),
             sequence_lowerings(),
             shape_lowerings(),
             signal_lowerings(),
             slice_lowerings(),
             state_space_lowerings(),
             string_lowerings(),
         }) {
      for (const Lowering& lowering : family) by_name.emplace(lowering.name(), &lowering);
    }
    return by_name;
  }();
  return table;
}

const Lowering* find_lowering(std::string_view name) {
  const auto found = all_lowerings().find(name);
  return found == all_lowerings().end() ? nullptr : found->second;
}

}  // namespace roost::onnx
