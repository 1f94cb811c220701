#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/weights/layout.h"

namespace roost {

/// Gathers what all of an engine's stages need into one WeightProgram, in which equal things exist once.
class WeightPlanner {
 public:
  /// `portable` has all the model's weights, those that no stage reads included.
  explicit WeightPlanner(const Graph& portable);

  /// Gives the name of a Weight buffer that will hold `layout` on `device`. The layout's graph must outlive
  /// the planner.
  std::string store(const Layout& layout, const Device& device, int64_t bytes);

  /// Each weight that cannot be read back from the slots gets one more, for its canonical value. For hardware
  /// that is elsewhere there are only those.
  WeightProgram finish(bool is_present) &&;

 private:
  size_t origin_of(Value node);
  size_t add_literal(const Tensor& tensor);
  size_t add_result(Value node);
  void note_reader(size_t weight, DType taken_as, const Device& device);
  void choose_recovery(size_t weight);

  WeightProgram program_;
  std::unordered_map<Value, size_t> by_node_;
  /// Origins and slots, by text that tells them apart.
  std::unordered_map<std::string, size_t> weights_, results_, graphs_, slots_;
  std::unordered_multimap<std::string, size_t> literals_;

  struct Readers {
    /// What each takes the weight as.
    std::set<DType> dtypes;
    /// Positions among the weight's pieces.
    std::vector<size_t> whole_pieces;
  };
  /// By weight.
  std::vector<Readers> readers_;
};

}  // namespace roost
