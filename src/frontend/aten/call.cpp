#include "frontend/aten/call.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "frontend/aten/promotion.h"

namespace roost::aten {
namespace {

template <class T>
const T& expect(const Item& item, std::string_view name, std::string_view kind) {
  if (item.as<Number>()) fail<UnsupportedError>("'{}' must be {}, not a computed number", name, kind);
  if (!item.as<T>()) fail<UnsupportedError>("'{}' must be {}", name, kind);
  return *item.as<T>();
}

Scalar expect_scalar(const Item& item, std::string_view name) {
  const std::optional<Scalar> scalar = item.scalar();
  if (!scalar) fail<UnsupportedError>("'{}' must be a number that is the same in every call", name);
  return *scalar;
}

}  // namespace

std::optional<Scalar> Item::scalar() const {
  if (const auto* flag = as<bool>()) return *flag;
  if (const auto* real = as<double>()) return *real;
  if (const auto* size = as<Size>(); size && size->is_constant()) return size->constant();
  if (const auto* truth = as<Truth>(); truth && truth->value.is_constant()) return truth->is_proven();
  return std::nullopt;
}

DType computed_dtype(std::string_view name) {
  const DType dtype = parse_dtype(name);
  if (is_opaque(dtype)) fail<UnsupportedError>("the dtype {} is not supported", name);
  return dtype;
}

Item list_of(const std::vector<Value>& values) {
  std::vector<Item> items;
  items.reserve(values.size());
  for (const Value value : values) items.push_back({value});
  return {items};
}

Call::Call(GraphBuilder& builder, const Operation& operation,
           std::map<std::string, Item, std::less<>> arguments)
    : builder(builder), operation_(operation), arguments_(std::move(arguments)) {
  std::erase_if(arguments_, [](const auto& entry) { return entry.second.template as<std::monostate>(); });
  // Where and how a result is stored is for the compiler to choose.
  ignore({"device", "layout", "memory_format", "non_blocking", "pin_memory"});
}

const Item& Call::item(std::string_view name) {
  const auto found = arguments_.find(name);
  if (found == arguments_.end()) fail<UnsupportedError>("this overload has no argument '{}'", name);
  read_.push_back(found->first);
  return found->second;
}

std::vector<Item> Call::list(std::string_view name) {
  if (!has(name)) return {};
  const Item& given = item(name);
  return given.as<std::vector<Item>>() ? *given.as<std::vector<Item>>() : std::vector{given};
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (has(name)) item(name);
  }
}

Value Call::tensor(std::string_view name) { return expect<Value>(item(name), name, "a tensor"); }

std::vector<Value> Call::tensors(std::string_view name) {
  std::vector<Value> values;
  for (const Item& element : list(name)) values.push_back(expect<Value>(element, name, "tensors"));
  return values;
}

Size Call::size_in(const Item& item, std::string_view name) {
  const auto* number = item.as<Number>();
  if (number == nullptr || !is_integer(number->value->dtype())) return expect<Size>(item, name, "a size");
  // Any other may be a position that counts from the end.
  constexpr std::array<std::string_view, 12> counts{"k",           "length",      "m",           "n",
                                                    "num_classes", "num_samples", "output_size", "repeats",
                                                    "shape",       "size",        "split_sizes", "steps"};
  const bool is_count = std::ranges::count(counts, name) > 0;
  const Size size = builder.measure(
      number->value, {is_count ? 0 : -GraphBuilder::largest_size, 1, GraphBuilder::largest_size})[0];
  if (!is_count) return size;
  require(at_most(0, size));
  return max(size, 0);
}

Size Call::size(std::string_view name, std::optional<Size> fallback) {
  return fallback && !has(name) ? *fallback : size_in(item(name), name);
}

Shape Call::sizes(std::string_view name) {
  if (!has(name)) item(name);
  Shape shape;
  for (const Item& element : list(name)) shape.push_back(size_in(element, name));
  return shape;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : scalar_as<int64_t>(expect_scalar(item(name), name));
}

double Call::real(std::string_view name, std::optional<double> fallback) {
  return fallback && !has(name) ? *fallback : scalar_as<double>(expect_scalar(item(name), name));
}

bool Call::flag(std::string_view name, bool fallback) { return integer(name, fallback) != 0; }

std::string Call::text(std::string_view name, std::string_view fallback) {
  return has(name) ? expect<std::string>(item(name), name, "text") : std::string(fallback);
}

int Call::axis(std::string_view name, int rank, std::optional<int64_t> fallback) {
  return normalize_axis(integer(name, fallback), std::max(rank, 1));
}

std::vector<int> Call::axes(std::string_view name, int rank) {
  std::vector<int> axes;
  for (const Item& element : list(name)) {
    if (rank > 0) axes.push_back(normalize_axis(scalar_as<int64_t>(expect_scalar(element, name)), rank));
  }
  return axes;
}

Term Call::operand(const Item& item, DType dtype) {
  if (const std::optional<Scalar> scalar = item.scalar()) {
    const Scalar value = is_float(dtype) ? Scalar(scalar_as<double>(*scalar)) : convert(*scalar, dtype);
    return {builder, builder.constant(value, dtype)};
  }
  if (const auto* size = item.as<Size>()) return Term(builder, builder.size_value(*size)).to(dtype);
  if (const auto* truth = item.as<Truth>()) return Term(builder, builder.size_value(truth->value)).to(dtype);
  if (const auto* number = item.as<Number>()) return Term(builder, number->value).to(dtype);
  return Term(builder, expect<Value>(item, "an operand", "a tensor or a real number")).to(dtype);
}

Term Call::stored(const Item& item, DType dtype) {
  const std::optional<Scalar> scalar = item.scalar();
  return scalar ? Term(builder, builder.constant(convert(*scalar, dtype), dtype)) : operand(item, dtype);
}

Term Call::scaled(const Term& x, std::string_view name) {
  if (!has(name)) return x;
  const std::optional<Scalar> factor = item(name).scalar();
  if (factor && scalar_as<double>(*factor) == 1) return x;
  return x.map(x->dtype() == DType::Bool ? MapOp::And : MapOp::Mul, operand(name, x->dtype()));
}

DType Call::promoted(std::initializer_list<std::string_view> names) {
  std::vector<Item> operands;
  for (const std::string_view name : names) {
    if (has(name)) operands.push_back(item(name));
  }
  return promote(operands);
}

DType Call::result_dtype(size_t result) {
  ignore({"dtype"});
  if (result >= operation_.results.size() || !operation_.results[result].tensor)
    fail<FormatError>("it has no tensor result");
  return computed_dtype(operation_.results[result].tensor->dtype);
}

void Call::check_all_read() const {
  for (const auto& [name, argument] : arguments_) {
    if (std::ranges::count(read_, name) == 0) fail<UnsupportedError>("with the argument '{}'", name);
  }
}

}  // namespace roost::aten
