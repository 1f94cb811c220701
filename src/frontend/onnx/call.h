#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/term.h"

namespace roost::onnx {

using frontend::Term;

struct Attribute;
struct NodeRecord;
class Scope;

/// What one of a model's names stands for.
struct Item {
  /// Null for an optional that is known to be empty, and for a sequence whose `elements` are known.
  Value value = nullptr;
  /// Those of a sequence that has the same ones in every call.
  std::optional<std::vector<Value>> elements = std::nullopt;
  /// Of the tensors in a sequence or an optional.
  DType dtype = DType::Float32;
  /// Likewise, if their rank is known, with -1 for a size that is not.
  std::optional<Shape> shape = std::nullopt;
};
using Items = std::vector<Item>;

/// One node, as its lowering sees it. Inputs go by position and attributes by name. Reading one that is
/// absent and has no default is a FormatError, and so is one of the wrong kind. The node's name is added to
/// whatever a lowering throws. An attribute that a lowering never reads makes the node unsupported.
class Call {
 public:
  Call(Scope& scope, const NodeRecord& node);

  Scope& scope;
  GraphBuilder& builder;

  /// Such as "Gather" or "com.microsoft.Gelu".
  std::string type() const;
  /// The version of the node's domain that the model imports.
  int opset() const;
  int input_count() const;
  int output_count() const;
  bool has(int input) const;
  bool wants(int output) const;

  Item item(int input);
  /// An initializer of rank 0 becomes a literal, so that patterns can see it.
  Term tensor(int input);
  Value optional_tensor(int input) { return has(input) ? Value(tensor(input)) : nullptr; }
  /// The same, but any initializer stays a weight that can be refitted.
  Term parameter(int input);
  /// Every input from `first` on.
  std::vector<Value> tensors(int first = 0);

  /// An input's elements as sizes. If they depend on data, each call measures them and holds them to `range`.
  Shape sizes(int input, SizeRange range = {0, 1, GraphBuilder::largest_size});
  Size size(int input, SizeRange range = {0, 1, GraphBuilder::largest_size});
  /// An input's elements, which have to be known now. If the model's inputs or their sizes decide them,
  /// the model is compiled for each call's own values, so prefer `tensor` or `sizes`.
  std::vector<int64_t> integers(int input);
  std::vector<double> reals(int input);
  /// These two take the default if the input is absent.
  int64_t integer(int input, std::optional<int64_t> fallback = std::nullopt);
  double real(int input, std::optional<double> fallback = std::nullopt);
  /// An input's elements if they happen to be constant. That fixes any small initializer that they come from.
  std::optional<std::vector<double>> known_reals(int input);
  /// A size that has to be known now, in the same way as `integers`.
  int64_t fixed(const Size& size);

  bool has(std::string_view attribute) const;
  /// Notes that attributes have no bearing on the result.
  void ignore(std::initializer_list<std::string_view> attributes);
  int64_t integer(std::string_view attribute, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view attribute, bool fallback = false) { return integer(attribute, fallback) != 0; }
  double real(std::string_view attribute, std::optional<double> fallback = std::nullopt);
  std::string text(std::string_view attribute, std::optional<std::string_view> fallback = std::nullopt);
  /// These three give `fallback` if the attribute is absent.
  std::vector<int64_t> integers(std::string_view attribute, std::vector<int64_t> fallback = {});
  std::vector<double> reals(std::string_view attribute, std::vector<double> fallback = {});
  std::vector<std::string> texts(std::string_view attribute, std::vector<std::string> fallback = {});
  /// On the host.
  Tensor data(std::string_view attribute);
  /// From one of ONNX's type numbers.
  DType dtype(std::string_view attribute, std::optional<DType> fallback = std::nullopt);
  /// Counted from the front.
  int axis(std::string_view attribute, int rank, std::optional<int64_t> fallback = std::nullopt);
  /// Counted from the front, in the order given: from the input if it is there, else from the attribute.
  std::vector<int> axes(std::string_view attribute, int input, int rank);
  /// Lowers a graph attribute in line, on `operands`, and gives its outputs.
  Items run(std::string_view attribute, const Items& operands);
  const Attribute& attribute(std::string_view name);

  /// Throws UnsupportedError if the lowering overlooked an attribute, as it would in an unknown version.
  void check_all_read() const;

 private:
  const std::string& input_name(int input) const;

  const NodeRecord& node_;
  std::vector<std::string_view> read_;
};

}  // namespace roost::onnx
