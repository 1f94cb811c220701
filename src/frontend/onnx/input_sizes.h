#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "roost/graph_builder.h"

namespace roost::onnx {

/// The sizes of a model's inputs that vary. A file seldom says which are equal or how large they may be, so
/// that is learnt from what lowering had to assume, and the model is lowered again.
class InputSizes {
 public:
  /// Sizes with one name are one, and get the part of their ranges that they share. The result stands for
  /// the size only in `make`.
  Size add(const std::string& name, SizeRange range);
  bool empty() const { return variables_.empty(); }

  /// Declares the symbols in a new builder.
  void declare(GraphBuilder& builder);
  size_t symbol_count() const { return declared_.size(); }
  /// A size from `add`, in that builder's terms.
  Size make(const Size& size) const;
  /// From the graph that the builder made. Returns whether anything is new.
  bool learn(const Graph& graph);
  void fix_at_optimum();

 private:
  struct Variable {
    std::string name;
    SizeRange range;
    /// In terms of other variables.
    std::optional<Size> definition = std::nullopt;
    Size made = 0;
  };

  Size handle(size_t variable) const;
  bool learn_definition(const Size& zero);
  bool learn_range(const Requirement& requirement, int symbol);

  std::vector<Variable> variables_;
  std::map<std::string, size_t> by_name_;
  /// By the builder's symbol.
  std::vector<size_t> declared_;
};

}  // namespace roost::onnx
