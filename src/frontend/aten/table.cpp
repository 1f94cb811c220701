#include "frontend/aten/table.h"

#include <map>
#include <string>

namespace roost::aten {
namespace {

constexpr std::string_view in_place_special = "aten.__i";

std::map<std::string_view, const Lowering*> whole_table() {
  std::map<std::string_view, const Lowering*> table;
  for (const auto family :
       {activation_lowerings, binary_lowerings,   control_lowerings,        convolution_lowerings,
        factory_lowerings,    gather_lowerings,   linear_algebra_lowerings, norm_lowerings,
        number_lowerings,     ordering_lowerings, polynomial_lowerings,     pool_lowerings,
        product_lowerings,    random_lowerings,   recurrent_lowerings,      reduction_lowerings,
        resampling_lowerings, scatter_lowerings,  slice_lowerings,          special_lowerings,
        unary_lowerings,      view_lowerings}) {
    for (const Lowering& lowering : family()) table.emplace(lowering.name(), &lowering);
  }
  return table;
}

std::string twin(std::string_view name) {
  if (name.starts_with(in_place_special))
    return "aten.__" + std::string(name.substr(in_place_special.size()));
  if (is_in_place(name)) name.remove_suffix(1);
  // This one is no view: it scatters.
  if (name.ends_with("_copy") && name != "aten.index_copy")
    name.remove_suffix(std::string_view("_copy").size());
  return std::string(name);
}

}  // namespace

std::string_view operator_name(std::string_view target) {
  return target.substr(0, target.find('.', target.find('.') + 1));
}

bool is_in_place(std::string_view name) {
  return name.starts_with(in_place_special) ||
         (name.starts_with("aten.") && name.ends_with('_') && !name.ends_with("__"));
}

std::vector<std::string_view> lowered_operators() {
  std::vector<std::string_view> names;
  for (const auto& entry : whole_table()) names.push_back(entry.first);
  return names;
}

const Lowering* find_lowering(std::string_view name) {
  static const auto table = whole_table();
  auto found = table.find(name);
  if (found == table.end()) found = table.find(twin(name));
  return found == table.end() ? nullptr : found->second;
}

}  // namespace roost::aten
