#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/requirement.h"
#include "roost/error.h"
#include "target/plan.h"

namespace roost {

/// Sizes that a graph does not take, though another graph of the same model might.
class SizeMismatch : public InputError {
 public:
  using InputError::InputError;
};

/// Works out symbols from tensors' shapes, and refuses tensors that do not fit what was declared.
class Signature {
 public:
  /// Marks in `bound` the symbols that `declared` determine, beyond those that it has already. Errors call a
  /// tensor `role`, such as "input". The spans must outlive the signature.
  Signature(std::span<const FactorPtr> symbols, std::span<const TensorInfo> declared,
            std::vector<bool>& bound, std::string_view role);
  /// Throws FormatError if the plan's inputs leave a symbol open.
  static Signature of_inputs(const Plan& plan);

  /// These throw InputError.
  void bind(std::span<const Tensor> given, std::span<int64_t> symbols) const;
  void bind(std::span<const Datum> given, std::span<int64_t> symbols) const;

 private:
  /// A tensor's size is base + stride * symbol, where `base` has only symbols that are bound earlier.
  struct Binding {
    size_t tensor;
    size_t axis;
    int symbol;
    Size base;
    int64_t stride;
  };

  bool add_binding(size_t tensor, size_t axis, std::vector<bool>& bound);
  int64_t solve(const Binding& binding, int64_t extent, std::span<const int64_t> symbols) const;
  void check_count(size_t count) const;
  void check_type(const TensorInfo& expected, const Tensor& given) const;

  std::span<const FactorPtr> symbols_;
  std::span<const TensorInfo> declared_;
  std::string_view role_;
  std::vector<Binding> bindings_;
};

/// Throws InputError.
void check_requirements(std::span<const Requirement> requirements, std::span<const FactorPtr> symbols,
                        std::span<const int64_t> values);

}  // namespace roost
