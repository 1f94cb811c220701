#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/onnx/tensors.h"
#include "roost/onnx.h"

namespace roost::onnx {

struct Imported {
  Graph graph;
  /// They may lie in the model's files.
  TensorMap weights;
  /// The inputs whose values in the example shaped the graph.
  std::vector<size_t> read_inputs;
};

/// Whether lowering may read the values of an initializer of this dtype and shape.
bool may_shape_graph(const Tensor& initializer);

/// Turns a model into graphs. All that it refers to must outlive it.
class Importer {
 public:
  /// `supplied` takes the place of initializers, or of inputs. Throws for an unknown name or operator.
  Importer(const Model& model, TensorReader& reader, const TensorMap& supplied, const OnnxInputs& described);

  /// As the model declares them, where a size that varies is a symbol of no graph.
  std::vector<TensorInfo> inputs(const Device& device) const;
  std::vector<TensorInfo> outputs(const Device& device) const;

  /// One graph for all calls, if one can be had. It may still refuse a call that the model would take, such
  /// as one that broadcasts a size which usually varies.
  std::optional<Imported> for_any_call() const;
  /// For the calls that share the example's `pattern`, and its values in `read_inputs`, if one can be had.
  std::optional<Imported> for_calls_like(std::span<const Datum> example) const;
  /// For those that share its shapes and those values.
  Imported for_call(std::span<const Datum> example) const;

  /// Each input's rank, and of its sizes only which are 0, 1 or equal; or, if `exact`, all.
  static std::string pattern(std::span<const Datum> example, bool exact);

 private:
  enum class Detail : uint8_t { Declared, Optimal, Pattern, Exact };
  Imported import(Detail detail, std::span<const Datum> example) const;

  const Model& model_;
  TensorReader& reader_;
  const TensorMap& supplied_;
  const OnnxInputs& described_;
  std::vector<const ValueRecord*> inputs_;
  /// What can be told without lowering anything.
  std::vector<std::string> unsupported_;
};

}  // namespace roost::onnx
