#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "roost/graph.h"

namespace roost {

/// Builds a Graph. Each call infers and checks its result's type, and throws FormatError for operands that
/// do not fit. Equal nodes are made once. Axes may be negative, to count from the end.
class GraphBuilder {
 public:
  /// Labels the nodes made from now on.
  void set_source(std::string source) { source_ = std::move(source); }
  /// Where nodes without operands live from now on. At first, Device::target().
  void set_device(Device device) { device_ = std::move(device); }

  /// A size that varies between calls. Some input's shape or a Control must determine it.
  Size symbol(std::string name, SizeRange range);
  /// Has each call checked, unless the ranges prove it. Throws FormatError if they refute it.
  void require(Requirement requirement);

  /// Any node, exactly as operators.h defines it. The functions below are conveniences over this one.
  Value add(Operator op, std::vector<Value> inputs = {});

  Value input(std::string name, DType dtype, Shape shape, Container container = Container::Tensor);
  Value weight(std::string name, DType dtype, Shape shape);
  /// Copies a host tensor into the graph.
  Value literal(const Tensor& tensor);
  Value constant(Scalar value, DType dtype);
  Value full(const Shape& shape, Scalar value, DType dtype);
  /// Int64 of `shape`, counting 0, 1, 2... along `axis`.
  Value iota(const Shape& shape, int axis);
  /// A size as a rank-0 Int64 tensor.
  Value size_value(const Size& size);

  /// Broadcasts the operands against each other as NumPy does. Their dtypes must agree already.
  Value map(MapOp op, std::vector<Value> operands);
  /// `op(x, value)`, with the value in x's dtype.
  Value map(MapOp op, Value x, Scalar value);
  Value cast(Value x, DType dtype);
  Value bitcast(Value x, DType dtype);

  /// These return `x` itself where they would change nothing.
  Value reshape(Value x, const Shape& shape);
  Value transpose(Value x, std::vector<int> order);
  Value swap_axes(Value x, int first, int second);
  /// As NumPy's broadcast_to.
  Value broadcast(Value x, const Shape& shape);
  Value slice(Value x, int axis, const Size& start, const Size& length, int64_t step = 1);
  Value concat(std::vector<Value> parts, int axis);
  /// Amounts are not negative.
  Value pad(Value x, int axis, const Size& before, const Size& after, Scalar value);

  /// Indices of any integer type are broadcast against each other.
  Value gather(Value data, std::vector<Value> indices);
  /// `updates` is broadcast to the shape that `gather(data, indices)` has.
  Value scatter(Value data, Value updates, std::vector<Value> indices,
                std::optional<ReduceOp> fold = std::nullopt);
  /// Keeps the reduced axes with size 1.
  Value reduce(ReduceOp op, Value x, std::vector<int> axes);
  /// Like `reduce`, for a float `x`, with the sum held in its arithmetic type.
  Value mean(Value x, const std::vector<int>& axes);
  Value scan(ReduceOp op, Value x, int axis);
  /// As NumPy's matmul: operands of rank 1 and broadcast leading axes are allowed. `bias` is [N] or null.
  Value matmul(Value a, Value b, Value bias = nullptr);
  Value softmax(Value x, int axis);
  /// Over the last axis. `scale` and `shift` may be null.
  Value norm(Value x, Value scale, Value shift, op::Norm attributes);
  /// `mask` may be null, and is broadcast to [B, H, Q, K].
  Value attention(Value q, Value k, Value v, Value mask, op::Attention attributes);
  Value transfer(Value x, const Device& device);
  /// A custom operator: one value for each of `op.results`.
  std::vector<Value> call(op::Call op, std::vector<Value> operands);

  /// The elements of an integer tensor of fixed shape, as sizes. Each call waits for them, and fails if one
  /// is outside `range`, whose `min` may be negative.
  std::vector<Size> measure(Value integers, SizeRange range);
  /// A builder for a body. It has this one's symbols so far; values come in through its inputs.
  GraphBuilder nested() const;
  /// Runs one body on `operands`, by the one element of `condition`, and gives its outputs. A size in which
  /// the bodies differ becomes a new symbol.
  std::vector<Value> branch(Value condition, Graph if_true, Graph if_false, std::vector<Value> operands);
  /// Runs `body` while the condition holds, at most `trips` times. Either may be null. The body takes the
  /// trip's Int64 number, then `carried` and `fixed`. It gives the next condition, the next `carried`, and
  /// any more tensors. The results are the last `carried`, and those tensors stacked along a new first axis.
  std::vector<Value> loop(Value trips, Value condition, Graph body, std::vector<Value> carried,
                          const std::vector<Value>& fixed);
  /// Any Control: one value for each of `op.results`.
  std::vector<Value> control(op::Control op, std::vector<Value> operands);
  /// A new symbol for a Control to determine, which is at most `most`.
  Size unknown_size(const Size& most = largest_size);

  static constexpr int64_t largest_size = (int64_t{1} << 31) - 1;

  /// The shape that `a` and `b` broadcast to. Two different symbolic sizes are required to be equal.
  Shape broadcast_shape(const Shape& a, const Shape& b);

  void output(std::string name, Value value, std::optional<std::string> updates = std::nullopt);
  /// Drops the nodes that no output needs and hands the graph over.
  Graph finish() &&;

 private:
  void require_equal(const Size& a, const Size& b);
  std::vector<Value> add_with_results(Operator op, size_t count, std::vector<Value> operands);

  Graph graph_;
  std::unordered_multimap<size_t, Value> nodes_by_hash_;
  std::map<Value, std::vector<Size>> measured_;
  std::string source_;
  Device device_ = Device::target();
  int turns_ = 0;
};

/// `axis` counted from the front. Throws FormatError if it is out of range.
int normalize_axis(int64_t axis, int rank);

}  // namespace roost
