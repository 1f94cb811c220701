#pragma once

#include <span>
#include <vector>

#include "target/plan.h"

namespace roost {

/// Works out a call's symbols from its inputs' shapes, and refuses inputs that do not fit the plan.
class Signature {
 public:
  /// Throws FormatError if the inputs leave a symbol open.
  explicit Signature(const Plan& plan);

  /// Throws InputError.
  std::vector<int64_t> bind(std::span<const Tensor> inputs) const;

 private:
  /// An input's size is base + stride * symbol, where `base` has only symbols that are bound earlier.
  struct Binding {
    size_t input;
    size_t axis;
    int symbol;
    Size base;
    int64_t stride;
  };

  bool add_binding(size_t input, size_t axis, std::vector<bool>& bound);
  int64_t solve(const Binding& binding, int64_t extent, std::span<const int64_t> symbols) const;
  void check_types(std::span<const Tensor> inputs) const;
  void check_sizes(std::span<const Tensor> inputs, std::span<const int64_t> symbols) const;

  const Plan& plan_;
  std::vector<Binding> bindings_;
};

}  // namespace roost
