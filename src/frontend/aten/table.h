#pragma once

#include <span>
#include <string_view>

#include "frontend/aten/call.h"

namespace roost::aten {

/// How every overload of one operator becomes nodes.
class Lowering {
 public:
  constexpr Lowering(std::string_view name, Value (*function)(Call&)) : name_(name), to_tensor_(function) {}
  constexpr Lowering(std::string_view name, Item (*function)(Call&)) : name_(name), to_item_(function) {}

  std::string_view name() const { return name_; }
  Item operator()(Call& call) const { return to_tensor_ ? Item{to_tensor_(call)} : to_item_(call); }

 private:
  std::string_view name_;
  Value (*to_tensor_)(Call&) = nullptr;
  Item (*to_item_)(Call&) = nullptr;
};

/// The table, by family.
std::span<const Lowering> activation_lowerings();
std::span<const Lowering> binary_lowerings();
std::span<const Lowering> control_lowerings();
std::span<const Lowering> convolution_lowerings();
std::span<const Lowering> factory_lowerings();
std::span<const Lowering> gather_lowerings();
std::span<const Lowering> linear_algebra_lowerings();
std::span<const Lowering> norm_lowerings();
std::span<const Lowering> number_lowerings();
std::span<const Lowering> ordering_lowerings();
std::span<const Lowering> polynomial_lowerings();
std::span<const Lowering> pool_lowerings();
std::span<const Lowering> product_lowerings();
std::span<const Lowering> random_lowerings();
std::span<const Lowering> recurrent_lowerings();
std::span<const Lowering> reduction_lowerings();
std::span<const Lowering> resampling_lowerings();
std::span<const Lowering> scatter_lowerings();
std::span<const Lowering> slice_lowerings();
std::span<const Lowering> special_lowerings();
std::span<const Lowering> unary_lowerings();
std::span<const Lowering> view_lowerings();

/// "aten.add" for "aten.add.Tensor".
std::string_view operator_name(std::string_view target);
/// Whether an operator writes into its first argument, as "aten.add_" and "aten.__iand__" do.
bool is_in_place(std::string_view name);
/// Every name in the table, in order.
std::vector<std::string_view> lowered_operators();
/// Null if there is none. An in-place operator and a view's "_copy" form share their twin's.
const Lowering* find_lowering(std::string_view name);

}  // namespace roost::aten
