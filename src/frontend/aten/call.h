#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/aten/program.h"
#include "frontend/aten/truth.h"
#include "frontend/term.h"

namespace roost::aten {

using frontend::Term;

/// A Python number that is known only when the engine is called, as a tensor of rank 0.
struct Number {
  Value value;
  /// Its dividend and divisor, if it is the quotient of two sizes.
  std::optional<std::pair<Size, Size>> ratio = std::nullopt;
};

/// An operator's argument or result. Every Python integer is a Size.
struct Item {
  std::variant<std::monostate, bool, Size, double, std::string, Truth, Number, Value, std::vector<Item>> held;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&held);
  }
  /// The value of a bool, an integer or a float that does not vary.
  std::optional<Scalar> scalar() const;
};

/// Throws UnsupportedError for a dtype that Roost does no arithmetic in.
DType computed_dtype(std::string_view name);

Item list_of(const std::vector<Value>& values);

/// One use of an operator, as its lowering sees it. Arguments are read by their names in the schema, and
/// one that is None counts as absent. Reading an absent argument without a default is a FormatError.
class Call {
 public:
  Call(GraphBuilder& builder, const Operation& operation, std::map<std::string, Item, std::less<>> arguments);

  GraphBuilder& builder;
  /// A number that no other random draw of the program has.
  std::function<int64_t()> next_stream;
  /// Lowers one of the operation's graphs onto a builder, and gives its results.
  std::function<std::vector<Item>(size_t body, GraphBuilder&, const std::vector<Item>& operands)> run_body;

  const std::string& target() const { return operation_.target; }
  bool has(std::string_view name) const { return arguments_.contains(name); }
  const Item& item(std::string_view name);
  /// A single item counts as a list of one, and an absent one as an empty list.
  std::vector<Item> list(std::string_view name);
  /// Notes that arguments have no bearing on the result.
  void ignore(std::initializer_list<std::string_view> names);

  Value tensor(std::string_view name);
  Value optional_tensor(std::string_view name) { return has(name) ? tensor(name) : nullptr; }
  std::vector<Value> tensors(std::string_view name);
  Value self() { return tensor("self"); }

  /// Each call measures an integer that comes from a tensor.
  Size size(std::string_view name, std::optional<Size> fallback = std::nullopt);
  Shape sizes(std::string_view name);
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  double real(std::string_view name, std::optional<double> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false);
  std::string text(std::string_view name, std::string_view fallback = {});
  /// Counted from the front. As in PyTorch, a tensor of rank 0 accepts 0 and -1.
  int axis(std::string_view name, int rank, std::optional<int64_t> fallback = std::nullopt);
  /// In the order given, and none for a tensor of rank 0.
  std::vector<int> axes(std::string_view name, int rank);

  /// A tensor or a number in `dtype`. A float number keeps Float32 accuracy in a 16-bit type.
  Term operand(const Item& item, DType dtype);
  Term operand(std::string_view name, DType dtype) { return operand(item(name), dtype); }
  /// The same, with a number rounded as if it had been stored in a tensor of `dtype`.
  Term stored(const Item& item, DType dtype);
  Term stored(std::string_view name, DType dtype) { return stored(item(name), dtype); }
  /// `x` times the argument, whose default is 1.
  Term scaled(const Term& x, std::string_view name);
  /// PyTorch's type promotion over those of the arguments that are present.
  DType promoted(std::initializer_list<std::string_view> names);

  /// The dtype that export recorded for a result, which settles any `dtype` argument.
  DType result_dtype(size_t result = 0);
  size_t result_count() const { return operation_.results.size(); }
  void require(const Truth& truth) { builder.require(truth.requirement()); }

  /// Throws UnsupportedError if the lowering overlooked an argument, as it would in an unknown overload.
  void check_all_read() const;

 private:
  Size size_in(const Item& item, std::string_view name);

  const Operation& operation_;
  std::map<std::string, Item, std::less<>> arguments_;
  std::vector<std::string_view> read_;
};

}  // namespace roost::aten
