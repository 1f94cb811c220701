#pragma once

#include <cstdint>
#include <map>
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

/// One struct for each kind of node, holding its attributes. Axes are never negative.
namespace op {

/// A tensor that the caller passes.
struct Input {
  std::string name;
  DType dtype;
  Shape shape;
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

struct Map {
  MapOp op;
  DType result;
  bool operator==(const Map&) const = default;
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

/// (q [B, Q, H, D], k [B, K, G, D], v [B, K, G, E], optional mask [B, H, Q, K]) -> [B, Q, H, E].
/// Head h reads group h / (H / G). A Bool mask keeps where true; a float one is added to the scaled scores.
struct Attention {
  double scale;
  /// Query i sees key j only if j <= i + *causal_offset.
  std::optional<Size> causal_offset = std::nullopt;
  /// What a row whose scores are all -inf gives: zeros, or NaN as a plain softmax does.
  bool zero_masked_rows = true;
  bool tf32 = false;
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

/// One result of its operand, which is a Call.
struct Result {
  int index;
  bool operator==(const Result&) const = default;
};

}  // namespace op

using Operator =
    std::variant<op::Input, op::Weight, op::Constant, op::Literal, op::Iota, op::Map, op::Reshape,
                 op::Transpose, op::Broadcast, op::Slice, op::Concat, op::Gather, op::Reduce, op::Scan,
                 op::MatMul, op::Attention, op::Norm, op::Softmax, op::Transfer, op::Call, op::Result>;

std::string to_string(MapOp op);
std::string to_string(ReduceOp op);

}  // namespace roost
