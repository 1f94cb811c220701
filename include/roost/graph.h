#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "roost/operators.h"

namespace roost {

struct Type {
  DType dtype = DType::Float32;
  Shape shape;
  /// In a portable graph, Device::target() or the host.
  Device device;
  Container container = Container::Tensor;
  bool operator==(const Type&) const = default;
};

/// One of an engine's inputs, outputs or weights.
struct TensorInfo {
  std::string name;
  DType dtype;
  Shape shape;
  Device device;
  Container container = Container::Tensor;
  /// False, with an empty shape, where only a call tells the rank.
  bool has_rank = true;
};

struct Node;
/// A node's result. It is valid for as long as the node's graph lives.
using Value = const Node*;

struct Node {
  /// The node's position in its graph. Operands always come earlier.
  int id = 0;
  Operator op;
  std::vector<Value> inputs;
  Type type;
  /// The model's operator that this node came from, such as "aten.linear".
  std::string source;

  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
  template <class Op>
  bool is() const {
    return std::holds_alternative<Op>(op);
  }
  bool is(MapOp map_op) const { return is<op::Map>() && as<op::Map>()->op == map_op; }

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return static_cast<int>(type.shape.size()); }
  /// A negative axis counts from the end.
  const Size& size(int axis) const { return type.shape.at(axis < 0 ? axis + rank() : axis); }
};

struct Output {
  std::string name;
  Value value = nullptr;
  /// The input that this value overwrites when the call ends. Such an output is not returned.
  std::optional<std::string> updates = std::nullopt;
};

/// A condition on the symbols that each call must meet: `amount` is zero, not zero or not negative.
struct Requirement {
  enum class Test : uint8_t { Zero, NonZero, NonNegative };
  Size amount;
  Test test = Test::Zero;
  std::string description;
};

/// The model's named tensors that are not Weight nodes.
struct OtherNames {
  /// A second name of a weight, and the name of its node.
  std::map<std::string, std::string, std::less<>> tied;
  /// Nothing reads these.
  std::vector<std::string> unused;
  /// These shaped the graph, so they cannot change. They are on the host.
  TensorMap fixed;
};

/// An immutable dataflow graph, made by GraphBuilder. Every node is an input, or leads to an output or to a
/// Control or a Call that is not pure.
struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<Value> inputs;
  std::vector<Output> outputs;
  /// By id.
  std::vector<FactorPtr> symbols;
  std::vector<Requirement> requirements;
  /// Set by front ends. Passes drop it.
  OtherNames other_names;
};

std::string to_string(const Type& type);
std::string to_string(const Node& node);
std::string to_string(const Graph& graph);

}  // namespace roost
