// The names under which a graph is saved. Files outlive releases, so no name here may ever change its
// meaning, and neither may the value that stands for an absent field. A new field needs such a value: the one
// that gives the old behaviour. tests/python/engine_files has files that hold releases to that.
//
// A kind of node without a Schema, a member without a binding or an enumerator without a case fails to
// compile.
#pragma once

#include <string_view>
#include <type_traits>

#include "roost/graph.h"

namespace roost::formats::schema {

/// Bodies, lists and sizes together. Reading recurses, so a file must not choose how deep.
constexpr int deepest_nesting = 200;

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"

// Each is empty past the last enumerator.
constexpr std::string_view name_of(Container container) {
  switch (container) {
    case Container::Tensor: return "tensor";
    case Container::Sequence: return "sequence";
    case Container::OptionalTensor: return "optional_tensor";
    case Container::OptionalSequence: return "optional_sequence";
  }
  return {};
}

constexpr std::string_view name_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum: return "sum";
    case ReduceOp::Product: return "product";
    case ReduceOp::Min: return "min";
    case ReduceOp::Max: return "max";
  }
  return {};
}

constexpr std::string_view name_of(Requirement::Test test) {
  switch (test) {
    case Requirement::Test::Zero: return "zero";
    case Requirement::Test::NonZero: return "non_zero";
    case Requirement::Test::NonNegative: return "non_negative";
  }
  return {};
}

constexpr std::string_view name_of(Factor::Kind kind) {
  switch (kind) {
    case Factor::Kind::Symbol: return "symbol";
    case Factor::Kind::Index: return "index";
    case Factor::Kind::FloorDiv: return "floor_div";
    case Factor::Kind::Mod: return "mod";
    case Factor::Kind::Min: return "min";
    case Factor::Kind::Max: return "max";
  }
  return {};
}

#pragma GCC diagnostic pop

/// The operator table has these names, and sees to it that Where is the last.
inline std::string name_of(MapOp op) { return op <= MapOp::Where ? to_string(op) : ""; }

/// `fields` calls `field(name, member)` for each member, or `field(name, member, absent)` for one that is
/// left out when it equals `absent`. An optional or a collection is always left out when it is empty.
template <class T>
struct Schema;

template <class Op>
struct NoFields {
  static_assert(std::is_empty_v<Op>);
  static void fields(auto& /*field*/, auto& /*op*/) {}
};

template <>
struct Schema<op::Input> {
  static constexpr std::string_view kind = "input";
  static void fields(auto& field, auto& op) {
    auto& [name, dtype, shape, container] = op;
    field("name", name);
    field("dtype", dtype);
    field("shape", shape);
    field("container", container, Container::Tensor);
  }
};

template <>
struct Schema<op::Weight> {
  static constexpr std::string_view kind = "weight";
  static void fields(auto& field, auto& op) {
    auto& [name, dtype, shape] = op;
    field("name", name);
    field("dtype", dtype);
    field("shape", shape);
  }
};

template <>
struct Schema<op::Constant> {
  static constexpr std::string_view kind = "constant";
  static void fields(auto& field, auto& op) {
    auto& [value, dtype] = op;
    field("value", value);
    field("dtype", dtype);
  }
};

template <>
struct Schema<op::Literal> {
  static constexpr std::string_view kind = "literal";
  static void fields(auto& field, auto& op) {
    auto& [tensor] = op;
    field("tensor", tensor);
  }
};

template <>
struct Schema<op::Iota> {
  static constexpr std::string_view kind = "iota";
  static void fields(auto& field, auto& op) {
    auto& [shape, start, steps] = op;
    field("shape", shape);
    field("start", start);
    field("steps", steps);
  }
};

template <>
struct Schema<op::Seed> : NoFields<op::Seed> {
  static constexpr std::string_view kind = "seed";
};

template <>
struct Schema<op::Map> {
  static constexpr std::string_view kind = "map";
  static void fields(auto& field, auto& op) {
    auto& [operation, result] = op;
    field("operation", operation);
    field("result", result);
  }
};

template <>
struct Schema<op::Bitcast> {
  static constexpr std::string_view kind = "bitcast";
  static void fields(auto& field, auto& op) {
    auto& [result] = op;
    field("result", result);
  }
};

template <>
struct Schema<op::Reshape> {
  static constexpr std::string_view kind = "reshape";
  static void fields(auto& field, auto& op) {
    auto& [shape] = op;
    field("shape", shape);
  }
};

template <>
struct Schema<op::Transpose> {
  static constexpr std::string_view kind = "transpose";
  static void fields(auto& field, auto& op) {
    auto& [order] = op;
    field("order", order);
  }
};

template <>
struct Schema<op::Broadcast> {
  static constexpr std::string_view kind = "broadcast";
  static void fields(auto& field, auto& op) {
    auto& [shape] = op;
    field("shape", shape);
  }
};

template <>
struct Schema<op::Slice> {
  static constexpr std::string_view kind = "slice";
  static void fields(auto& field, auto& op) {
    auto& [axis, start, length, step] = op;
    field("axis", axis);
    field("start", start);
    field("length", length);
    field("step", step);
  }
};

template <>
struct Schema<op::Concat> {
  static constexpr std::string_view kind = "concat";
  static void fields(auto& field, auto& op) {
    auto& [axis] = op;
    field("axis", axis);
  }
};

template <>
struct Schema<op::Gather> : NoFields<op::Gather> {
  static constexpr std::string_view kind = "gather";
};

template <>
struct Schema<op::Scatter> {
  static constexpr std::string_view kind = "scatter";
  static void fields(auto& field, auto& op) {
    auto& [fold] = op;
    field("fold", fold);
  }
};

template <>
struct Schema<op::Sort> {
  static constexpr std::string_view kind = "sort";
  static void fields(auto& field, auto& op) {
    auto& [descending] = op;
    field("descending", descending);
  }
};

template <>
struct Schema<op::Reduce> {
  static constexpr std::string_view kind = "reduce";
  static void fields(auto& field, auto& op) {
    auto& [operation, axes] = op;
    field("operation", operation);
    field("axes", axes);
  }
};

template <>
struct Schema<op::Scan> {
  static constexpr std::string_view kind = "scan";
  static void fields(auto& field, auto& op) {
    auto& [operation, axis] = op;
    field("operation", operation);
    field("axis", axis);
  }
};

template <>
struct Schema<op::Panels> {
  static void fields(auto& field, auto& record) {
    auto& [width, columns] = record;
    field("width", width);
    field("columns", columns);
  }
};

template <>
struct Schema<op::MatMul> {
  static constexpr std::string_view kind = "matmul";
  static void fields(auto& field, auto& op) {
    auto& [result, tf32, panels] = op;
    field("result", result);
    field("tf32", tf32, false);
    field("panels", panels);
  }
};

template <>
struct Schema<op::WindowAxis> {
  static void fields(auto& field, auto& record) {
    auto& [size, stride, dilation, before, length] = record;
    field("size", size);
    field("stride", stride);
    field("dilation", dilation);
    field("before", before);
    field("length", length);
  }
};

template <>
struct Schema<op::Conv> {
  static constexpr std::string_view kind = "conv";
  static void fields(auto& field, auto& op) {
    auto& [window, groups, result, tf32, panels] = op;
    field("window", window);
    field("groups", groups);
    field("result", result);
    field("tf32", tf32, false);
    field("panels", panels);
  }
};

template <>
struct Schema<op::Attention> {
  static constexpr std::string_view kind = "attention";
  static void fields(auto& field, auto& op) {
    auto& [scale, causal_offset, zero_masked_rows, tf32, average_masked_rows] = op;
    field("scale", scale);
    field("causal_offset", causal_offset);
    field("zero_masked_rows", zero_masked_rows);
    field("tf32", tf32, false);
    field("average_masked_rows", average_masked_rows, false);
  }
};

template <>
struct Schema<op::Norm> {
  static constexpr std::string_view kind = "norm";
  static void fields(auto& field, auto& op) {
    auto& [epsilon, centered] = op;
    field("epsilon", epsilon);
    field("centered", centered);
  }
};

template <>
struct Schema<op::Softmax> {
  static constexpr std::string_view kind = "softmax";
  static void fields(auto& field, auto& op) {
    auto& [axis] = op;
    field("axis", axis);
  }
};

template <>
struct Schema<op::Transfer> {
  static constexpr std::string_view kind = "transfer";
  static void fields(auto& field, auto& op) {
    auto& [device] = op;
    field("device", device);
  }
};

template <>
struct Schema<op::CallOperand> {
  static void fields(auto& field, auto& record) {
    auto& [position, read_as] = record;
    field("position", position);
    field("read_as", read_as, "");
  }
};

template <>
struct Schema<op::CallResult> {
  static void fields(auto& field, auto& record) {
    auto& [dtype, shape, read_as, container] = record;
    field("dtype", dtype);
    field("shape", shape);
    field("read_as", read_as, "");
    field("container", container, Container::Tensor);
  }
};

template <>
struct Schema<op::CallIndex> {
  static void fields(auto& field, auto& record) {
    auto& [operand, extent, from_end, picks_rows] = record;
    field("operand", operand);
    field("extent", extent);
    field("from_end", from_end);
    field("picks_rows", picks_rows);
  }
};

template <>
struct Schema<op::Call> {
  static constexpr std::string_view kind = "call";
  static void fields(auto& field, auto& op) {
    auto& [name, results, arguments, pure, turn, framework, reason, requested, indices] = op;
    field("name", name);
    field("results", results);
    field("arguments", arguments);
    field("pure", pure, true);
    field("turn", turn, 0);
    field("framework", framework, "");
    field("reason", reason, "");
    field("requested", requested, false);
    field("indices", indices);
  }
};

template <>
struct Schema<op::Control> {
  static constexpr std::string_view kind = "control";
  static void fields(auto& field, auto& op) {
    auto& [name, results, arguments, bodies, inherited] = op;
    field("name", name);
    field("results", results);
    field("arguments", arguments);
    field("inherited", inherited, 0);
    field.bodies("bodies", bodies, inherited);
  }
};

template <>
struct Schema<op::Result> {
  static constexpr std::string_view kind = "result";
  static void fields(auto& field, auto& op) {
    auto& [index] = op;
    field("index", index);
  }
};

template <>
struct Schema<SizeRange> {
  static void fields(auto& field, auto& record) {
    auto& [min, opt, max] = record;
    field("min", min);
    field("opt", opt);
    field("max", max);
  }
};

template <>
struct Schema<Requirement> {
  static void fields(auto& field, auto& record) {
    auto& [amount, test, description] = record;
    field("amount", amount);
    field("test", test);
    field("description", description);
  }
};

template <>
struct Schema<OtherNames> {
  static void fields(auto& field, auto& record) {
    auto& [tied, unused, fixed] = record;
    field("tied", tied);
    field("unused", unused);
    field("fixed", fixed);
  }
};

/// A CallArgument is an object with one of these keys.
template <class T>
struct ArgumentKind;
template <>
struct ArgumentKind<std::monostate> {
  static constexpr std::string_view kind = "none";
};
template <>
struct ArgumentKind<bool> {
  static constexpr std::string_view kind = "bool";
};
template <>
struct ArgumentKind<Size> {
  static constexpr std::string_view kind = "size";
};
template <>
struct ArgumentKind<double> {
  static constexpr std::string_view kind = "float";
};
template <>
struct ArgumentKind<std::string> {
  static constexpr std::string_view kind = "text";
};
template <>
struct ArgumentKind<op::CallOperand> {
  static constexpr std::string_view kind = "operand";
};
template <>
struct ArgumentKind<std::vector<op::CallArgument>> {
  static constexpr std::string_view kind = "list";
};

template <class T>
concept Collection = !std::is_same_v<T, std::string> && requires(const T& value) {
  value.empty();
};
template <class T>
concept Optional = requires(const T& value) {
  value.has_value();
};

}  // namespace roost::formats::schema
