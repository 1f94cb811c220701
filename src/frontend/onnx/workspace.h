#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/tensors.h"
#include "frontend/onnx/call.h"
#include "frontend/onnx/evaluator.h"

namespace roost::onnx {

/// Thrown where lowering cannot go on without an input's values or exact shape.
struct NeedsCall : std::exception {};

/// Such initializers are shapes, positions and masks, which the compiler gains much from seeing.
inline bool is_structure(DType dtype) { return dtype == DType::Int64 || dtype == DType::Bool; }

/// What one pass over a model gathers, across all of its graphs.
struct Session {
  const Model& model;
  TensorReader& reader;
  /// The caller's, which take the place of initializers.
  const TensorMap& supplied;
  /// The call that is being compiled for, by input. Empty if there is none.
  std::span<const Datum> example;
  /// The example's shapes are taken as they are, and so are its values wherever that spares a measurement.
  bool is_exact = false;

  /// The first this many symbols may be held to a limit, since a call beyond it gets an engine of its own.
  size_t limitable_symbols = 0;

  TensorMap weights = {};
  TensorMap fixed = {};
  /// The inputs whose values shaped the graph.
  std::set<size_t> read_inputs = {};
  /// One line for each thing that Roost lacks.
  std::vector<std::string> unsupported = {};
  int64_t nodes_lowered = 0;
};

/// One graph under construction: the model's own, or the body of a Control.
class Workspace {
 public:
  explicit Workspace(Session& shared) : Workspace(shared, nullptr, {}) {}
  /// For a body.
  explicit Workspace(Workspace* outer) : Workspace(outer->session, outer, outer->builder.nested()) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  Session& session;
  GraphBuilder builder;

  Value initializer(const StoredTensor& stored);
  /// A tensor of the caller's that stands in the place of a graph input.
  Value supplied_input(const std::string& name, const Tensor& tensor);
  /// Copies a host tensor into the graph.
  Value constant(const Tensor& tensor);
  /// A Weight node's value as a literal, after which it cannot be refitted.
  Value fix(Value weight);

  /// Notes that an Input node is the model's input `index`.
  void note_input(Value input, size_t index) { inputs_[input] = index; }
  /// An item of the graph around this one. Whatever must be passed in for it is added to `operands`.
  Item capture(const Item& outer, std::vector<Value>& operands);

  /// The elements of a small value. Each call measures those that depend on data, and holds them to `range`.
  Shape sizes(Value integers, SizeRange range);
  /// How many of a body's first symbols are those of the graph around it.
  size_t inherited() const { return inherited_; }

  /// With `per_call`, the example's inputs may be read too.
  Evaluator& evaluator(bool per_call) { return per_call || session.is_exact ? per_call_ : general_; }
  /// Throws NeedsCall if a call's own values might help, else UnsupportedError.
  [[noreturn]] void fail_unknown(std::string_view what) const;

 private:
  Workspace(Session& shared, Workspace* outer, GraphBuilder nested);
  Evaluator::Sources sources(bool per_call);
  bool stays_within(const Size& size, int64_t limit);
  const Tensor& fixed_data(const std::string& key);

  Workspace* outer_;
  size_t inherited_;
  std::map<Value, size_t> inputs_;
  std::map<Value, Value> captured_;
  Evaluator general_;
  Evaluator per_call_;
};

/// The item as one value of the graph: a sequence whose elements are known is put together.
Value value_of(GraphBuilder& builder, const Item& item);
/// The same, wrapped in or taken out of an optional.
Value value_as(GraphBuilder& builder, const Item& item, Container container);
Container container_of(const Item& item);
bool is_optional(Container container);
/// What is known of the shape of its tensors, with -1 for a size that is not. Absent if it has none.
std::optional<Shape> element_shape(const Item& item);
/// What holds for tensors of either shape. Only a sequence may hold tensors of several ranks.
std::optional<Shape> either_shape(const std::optional<Shape>& a, const std::optional<Shape>& b);
/// Throws UnsupportedError if the shape stands for several ranks.
void expect_one_rank(const std::optional<Shape>& shape);
/// With a new symbol for each -1.
Shape with_symbols(GraphBuilder& builder, Shape shape);

}  // namespace roost::onnx
