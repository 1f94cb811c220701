#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "roost/size.h"
#include "roost/tensor.h"

/// A PyTorch exported program as plain data. Sizes and conditions are text in SymPy's `srepr` form.
namespace roost::aten {

/// Names an input, a weight, a literal or an earlier operation's result.
struct Reference {
  std::string name;
};

/// None is std::monostate. Dtypes, devices and PyTorch's other enumerations are their names.
struct Argument {
  std::variant<std::monostate, bool, int64_t, double, std::string, Reference, std::vector<Argument>> held;
};

/// What export recorded of a tensor.
struct TracedTensor {
  std::string dtype;
  std::vector<std::string> shape;
  /// Whether it lay on the CPU during the trace. Any other device means the target.
  bool on_host = true;
};

struct Result {
  std::string name;
  /// Absent for a number.
  std::optional<TracedTensor> tensor;
};

struct Operation;

/// A graph that a higher-order operator runs. It sees no name from outside.
struct Body {
  std::vector<std::string> parameters;
  std::vector<Operation> operations;
  std::vector<Argument> results;
};

struct Operation {
  /// Such as "aten.add.Tensor" or "operator.mul". An in-place operator is read as its functional twin, so
  /// nothing may look at its operand's memory afterwards except through its result.
  std::string target;
  /// By the names in the operator's schema, or "a" and "b" for Python's own. Defaults may be left out.
  std::map<std::string, Argument, std::less<>> arguments;
  /// One for each element of a list or tuple that it returns.
  std::vector<Result> results;

  /// Why PyTorch cannot run it inside an engine. Empty if it can.
  std::string obstacle = {};
  /// It is to run in PyTorch even if the table has it.
  bool requested = false;
  /// As in op::Call.
  bool pure = true;
  /// The graphs among its arguments, in order.
  std::vector<Body> bodies = {};
};

/// A tensor that the program starts from.
struct Source {
  enum class Kind : uint8_t { Input, Weight, Literal };
  Kind kind = Kind::Input;
  std::string name;
  /// What the engine calls it. Tied weights have one label.
  std::string label;
  TracedTensor tensor;
  /// A literal's elements, on the host.
  Tensor data;
};

struct Sink {
  std::string label;
  Reference value;
  /// The label of the source that this value overwrites.
  std::optional<std::string> updates;
};

struct Symbol {
  /// What the engine calls it. Symbols with one label are one size.
  std::string label;
  SizeRange range;
  /// Its value during the trace.
  int64_t traced = 0;
};

struct Program {
  /// By their names in the text of sizes.
  std::map<std::string, Symbol, std::less<>> symbols;
  /// The conditions on the symbols that the trace relied on.
  std::vector<std::string> guards;
  std::vector<Source> sources;
  std::vector<Operation> operations;
  std::vector<Sink> sinks;
};

}  // namespace roost::aten
