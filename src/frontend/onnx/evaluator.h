#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "frontend/onnx/element.h"

namespace roost::onnx {

using Elements = std::vector<Element>;

/// Works out the elements of small values while a graph is being built. ONNX computes shapes with ordinary
/// operators, and this is what turns them into sizes again.
class Evaluator {
 public:
  /// How the elements of Weight and Input nodes are had. `read` is asked only if they are needed.
  struct Sources {
    std::function<bool(Value)> can_read;
    std::function<Elements(Value)> read;
  };
  Evaluator(Sources sources, StaysWithin stays_within)
      : sources_(std::move(sources)), stays_within_(std::move(stays_within)) {}

  static constexpr int64_t most_elements = 1 << 14;
  static bool is_small(Value value);
  /// Whether the value comes from constants, sizes and readable sources alone.
  bool is_decidable(Value value);
  /// Of a value that `is_small`, in row-major order.
  const Elements& elements(Value value);

 private:
  bool follows(Value node);
  Elements compute(Value node);

  Sources sources_;
  StaysWithin stays_within_;
  std::unordered_map<Value, bool> decidable_;
  std::unordered_map<Value, Elements> elements_;
};

/// Of a host tensor.
Elements elements_of(const Tensor& tensor);

}  // namespace roost::onnx
