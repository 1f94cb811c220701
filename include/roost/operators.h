#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "roost/device.h"
#include "roost/dtype.h"
#include "roost/size.h"
#include "roost/tensor.h"

namespace roost {

/// Scalar operations. Operands have one shape and one dtype (but for Where's condition): nothing is
/// broadcast or promoted implicitly. Integers wrap. Float16 and BFloat16 are computed in Float32 and are
/// rounded only by a Cast or on their way to memory.
enum class MapOp : uint8_t {
  // clang-format off
  Cast,  ///< To Bool: x != 0. From a float to an integer: toward zero.
  Neg, Abs,
  Not,  ///< Logical for Bool, bitwise for integers; And, Or and Xor likewise.
  Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Erf,
  Sigmoid, Gelu, GeluTanh,
  Floor, Ceil, Trunc,
  Round,  ///< Halves go to even.
  IsNan,
  Add, Sub, Mul,
  Div,  ///< Integers: toward zero, and zero for a zero divisor.
  Rem,  ///< Takes the dividend's sign. Integers: zero for a zero divisor.
  Pow,  ///< Integers: a negative exponent gives the real result, truncated.
  Atan2,
  Min, Max,  ///< NaN wins.
  And, Or, Xor,
  ShiftLeft, ShiftRight,  ///< A count outside [0, 63] shifts every bit out.
  Eq, Ne, Lt, Le,
  Where,
  // clang-format on
};

/// On Bool, Max is "any" and Min is "all". NaN wins in both. An empty reduction gives the identity.
enum class ReduceOp : uint8_t { Sum, Product, Min, Max };

/// What holds a value's tensors. Only an Input, a Result and an output may be other than a Tensor, and only
/// a Control reads them. Their type has the tensors' dtype and no shape.
enum class Container : uint8_t { Tensor, Sequence, OptionalTensor, OptionalSequence };

struct Graph;

/// One struct for each kind of node, holding its attributes. Axes are never negative.
namespace op {

/// A tensor that the caller passes.
struct Input {
  std::string name;
  DType dtype;
  Shape shape;
  Container container = Container::Tensor;
  bool operator==(const Input&) const = default;
};

/// A named tensor of the model. No pass may depend on its value.
struct Weight {
  std::string name;
  DType dtype;
  Shape shape;
  bool operator==(const Weight&) const = default;
};

/// A rank-0 literal. A Float16 or BFloat16 one keeps Float32 accuracy, like a Python scalar in PyTorch.
struct Constant {
  Scalar value;
  DType dtype;
  /// Bitwise, so that NaN equals itself and the two zeros differ.
  bool operator==(const Constant& other) const;
};

/// A literal tensor, row-major on the host and owned by the graph.
struct Literal {
  Tensor tensor;
  bool operator==(const Literal& other) const;
};

/// Int64: start + sum(steps[axis] * index[axis]). At rank 0 it makes a tensor of a size.
struct Iota {
  Shape shape;
  Size start;
  std::vector<Size> steps;
  bool operator==(const Iota&) const = default;
};

/// Int64 [2]: the engine's random seed, and a counter that no two runs share. See frontend/random.h.
struct Seed {
  bool operator==(const Seed&) const = default;
};

struct Map {
  MapOp op;
  DType result;
  bool operator==(const Map&) const = default;
};

/// The operand's bits as another dtype of the same width. Neither is Bool or String.
struct Bitcast {
  DType result;
  bool operator==(const Bitcast&) const = default;
};

struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

/// Axis i of the result is axis order[i] of the operand.
struct Transpose {
  std::vector<int> order;
  bool operator==(const Transpose&) const = default;
};

/// Stretches axes of size 1. Ranks are equal, or the operand's is 0.
struct Broadcast {
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};

/// Position i along `axis` reads position start + i * step, which lies inside the operand.
struct Slice {
  int axis;
  Size start;
  Size length;
  int64_t step;
  bool operator==(const Slice&) const = default;
};

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};

/// (data, index_0, ..., index_k): Int64 indices of one shape S pick along data's first k + 1 axes.
/// The result has S followed by data's other axes. An index outside [0, size) is a fault of the call.
struct Gather {
  bool operator==(const Gather&) const = default;
};

/// (data, updates, index_0, ..., index_k): data, with `updates` at the places that a Gather of the same
/// indices would read. Where indices repeat the last in row-major order wins, or all are folded with data's.
struct Scatter {
  std::optional<ReduceOp> fold = std::nullopt;
  bool operator==(const Scatter&) const = default;
};

/// Int64: the positions along the last axis that put each row in order. It is stable, and NaN is greatest.
struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

/// Keeps the reduced axes, which are sorted, with size 1.
struct Reduce {
  ReduceOp op;
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};

/// Inclusive.
struct Scan {
  ReduceOp op;
  int axis;
  bool operator==(const Scan&) const = default;
};

/// How the weight program stores a [K, N] matrix: as [ceil(N / width), K, width], padded with zeros.
struct Panels {
  int64_t width;
  int64_t columns;
  bool operator==(const Panels&) const = default;
};

/// (a [..., M, K], b [..., K, N], optional float bias [N]) with equal leading axes. `a` and `b` have one
/// dtype; sums are taken in its arithmetic type.
struct MatMul {
  DType result;
  bool tf32 = false;  ///< Float32 operands may be rounded to TensorFloat-32.
  std::optional<Panels> panels = std::nullopt;
  bool operator==(const MatMul&) const = default;
};

/// One axis of a sliding window: position i of the result, of `length`, reads the operand's positions
/// i * stride - before + j * dilation for j in [0, size). Those outside the operand are padding.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before = 0;
  Size length = 1;
  bool operator==(const WindowAxis&) const = default;
};

/// (x [N, space..., C], w [size..., C / groups, O], optional float bias [O]) -> [N, length..., O], padded
/// with zeros. Types are as in MatMul, and `panels` says how w is stored when seen as a matrix of O columns.
struct Conv {
  std::vector<WindowAxis> window;
  int64_t groups = 1;
  DType result = DType::Float32;
  bool tf32 = false;
  std::optional<Panels> panels = std::nullopt;
  bool operator==(const Conv&) const = default;
};

/// (q [B, Q, H, D], k [B, K, G, D], v [B, K, G, E], optional mask [B, H, Q, K]) -> [B, Q, H, E].
/// Head h reads group h / (H / G). A Bool mask keeps where true; a float one is added to the scaled scores.
struct Attention {
  double scale;
  /// Query i sees key j only if j <= i + *causal_offset.
  std::optional<Size> causal_offset = std::nullopt;
  /// What a row whose scores are all -inf gives: zeros, or NaN as a plain softmax does.
  bool zero_masked_rows = true;
  bool tf32 = false;
  /// Such a row gives the mean of all the values instead, as it does where a huge finite penalty hides keys.
  bool average_masked_rows = false;
  bool operator==(const Attention&) const = default;
};

/// (x [..., N], scale [N], shift [N]), of any float types: layer norm, or RMS norm if not `centered`.
struct Norm {
  double epsilon;
  bool centered;
  bool operator==(const Norm&) const = default;
};

struct Softmax {
  int axis;
  bool operator==(const Softmax&) const = default;
};

/// The only node whose operand may be on another device.
struct Transfer {
  Device device;
  bool operator==(const Transfer&) const = default;
};

/// One of a Call node's operands, where it stands among the arguments.
struct CallOperand {
  int position = 0;
  /// Empty for a tensor as it is. "number" for its one element. Else the name of a dtype that Roost lacks,
  /// whose bytes lie along the last axis.
  std::string read_as = {};
  bool operator==(const CallOperand&) const = default;
};

/// Every integer is a Size. Dtypes and other enumerations are their names.
struct CallArgument {
  std::variant<std::monostate, bool, Size, double, std::string, CallOperand, std::vector<CallArgument>> held;
  bool operator==(const CallArgument& other) const;
};

struct CallResult {
  DType dtype;
  Shape shape;
  /// As in CallOperand.
  std::string read_as = {};
  /// Always Tensor for a Call.
  Container container = Container::Tensor;
  bool operator==(const CallResult&) const = default;
};

/// An operand whose elements must lie in [0, extent), or in [-extent, extent) if they may count from the end.
struct CallIndex {
  int operand = 0;
  Size extent;
  bool from_end = false;
  /// Each element picks one row of the first result, as an embedding's ids do.
  bool picks_rows = false;
  bool operator==(const CallIndex&) const = default;
};

/// An operator that no pass looks into. A kernel given to `register_kernel` runs it, or else `framework`.
/// The node itself is an empty tensor: Result nodes stand for what it computes.
struct Call {
  /// Such as "mylib.swish" or "aten.embedding.default".
  std::string name;
  std::vector<CallResult> results;
  std::map<std::string, CallArgument, std::less<>> arguments = {};
  /// False if it is random or has effects. Such calls are never merged or dropped, and run in order.
  bool pure = true;
  /// Tells calls that are not pure apart, from 1 on. GraphBuilder::call sets it.
  int turn = 0;

  /// Who else can run it, such as "pytorch", and why Roost does not.
  std::string framework = {};
  std::string reason = {};
  /// The user asked for the framework, so no kernel takes its place.
  bool requested = false;
  /// Roost checks these where the framework would answer a stray index by killing the device's context.
  std::vector<CallIndex> indices = {};
  bool operator==(const Call&) const = default;
};

/// A step that the host directs, between runs of kernels: a branch, a loop, reading a size from a tensor, or
/// an operator on sequences or strings. A size of its results that is a symbol with no value yet gives that
/// symbol its value. Like a Call it is an empty tensor, with Result nodes for what it computes.
struct Control {
  /// "if", "loop", "measure" or an operator of the host's. GraphBuilder makes the first three.
  std::string name;
  std::vector<CallResult> results;
  std::map<std::string, CallArgument, std::less<>> arguments = {};
  /// Each was built by GraphBuilder::nested, so its first `inherited` symbols are this graph's.
  std::vector<std::shared_ptr<const Graph>> bodies = {};
  int inherited = 0;
  bool operator==(const Control&) const = default;
};

/// One result of its operand, which is a Call or a Control.
struct Result {
  int index;
  bool operator==(const Result&) const = default;
};

}  // namespace op

using Operator =
    std::variant<op::Input, op::Weight, op::Constant, op::Literal, op::Iota, op::Map, op::Reshape,
                 op::Transpose, op::Broadcast, op::Slice, op::Concat, op::Gather, op::Reduce, op::Scan,
                 op::MatMul, op::Attention, op::Norm, op::Softmax, op::Transfer, op::Call, op::Result,
                 op::Seed, op::Bitcast, op::Scatter, op::Sort, op::Conv, op::Control>;

std::string to_string(Container container);
std::string to_string(MapOp op);
std::string to_string(ReduceOp op);

}  // namespace roost
