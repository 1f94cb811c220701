#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "runtime/program.h"
#include "target/weight_program.h"

namespace roost {

/// Recipes with equal graphs, and the program that they share. A plain copy needs none.
struct RecipeGroup {
  std::vector<const WeightRecipe*> recipes;
  std::unique_ptr<Program> program;
};

/// The memory of a plan's Weight buffers. Their addresses never change.
class WeightStore {
 public:
  explicit WeightStore(const Program& program);

  static int64_t bytes_needed(const Program& program);
  /// By buffer; null for a buffer that is not a weight.
  const std::vector<void*>& addresses() const { return addresses_; }

  /// Runs the recipes on the model's weights, which may be on any device, and waits.
  void fill(const RecipeGroup& group, const TensorMap& weights) const;

 private:
  ByArena<std::shared_ptr<void>> memory_;
  std::vector<void*> addresses_;
  std::map<std::string, void*> by_name_;
};

}  // namespace roost
