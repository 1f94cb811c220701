#include "frontend/onnx/call.h"

#include <algorithm>

#include "core/fail.h"
#include "frontend/onnx/repeat.h"

namespace roost::onnx {
namespace {

template <class T>
T held(Call& call, std::string_view name, std::optional<T> fallback, std::string_view kind) {
  if (fallback && !call.has(name)) return *std::move(fallback);
  const Attribute& attribute = call.attribute(name);
  if (const T* value = std::get_if<T>(&attribute.held)) return *value;
  if constexpr (requires(T list) { list.emplace_back(); }) {
    if (std::holds_alternative<std::monostate>(attribute.held)) return {};
  }
  fail<FormatError>("expected its attribute '{}' to be {}", name, kind);
}

/// Empty unless every element is a constant.
std::optional<std::vector<Scalar>> constants(Evaluator& evaluator, Value value) {
  if (!evaluator.is_decidable(value)) return std::nullopt;
  std::vector<Scalar> values;
  for (const Element& element : evaluator.elements(value)) {
    if (!std::holds_alternative<Scalar>(element)) return std::nullopt;
    values.push_back(std::get<Scalar>(element));
  }
  return values;
}

template <class T>
std::vector<T> converted(const std::vector<Scalar>& values) {
  std::vector<T> numbers;
  numbers.reserve(values.size());
  for (const Scalar& value : values)
    numbers.push_back(scalar_as<T>(std::is_integral_v<T> ? convert(value, DType::Int64) : value));
  return numbers;
}

std::vector<Scalar> required_constants(Call& call, int input) {
  const Value value = call.parameter(input);
  Workspace& workspace = call.scope.workspace;
  std::optional<std::vector<Scalar>> values = constants(workspace.evaluator(false), value);
  if (!values) values = constants(workspace.evaluator(true), value);
  if (!values) workspace.fail_unknown(fmt::format("its input {}", input));
  return *values;
}

template <class T>
T only(const std::vector<T>& values, int input) {
  if (values.size() != 1)
    fail<FormatError>("expected one element in its input {}, found {}", input, values.size());
  return values[0];
}

}  // namespace

Call::Call(Scope& names, const NodeRecord& node)
    : scope(names), builder(names.workspace.builder), node_(node) {}

std::string Call::type() const { return node_.qualified_type(); }
int Call::opset() const { return scope.opset(node_.domain); }
int Call::input_count() const { return static_cast<int>(node_.inputs.size()); }
int Call::output_count() const { return static_cast<int>(node_.outputs.size()); }
bool Call::wants(int output) const { return output < output_count() && !node_.outputs[output].empty(); }

bool Call::has(int input) const {
  if (input < 0 || input >= input_count() || node_.inputs[input].empty()) return false;
  // A function's caller may have left it out.
  const Item found = scope.look_up(node_.inputs[input]);
  return found.value != nullptr || found.elements;
}

const std::string& Call::input_name(int input) const {
  if (!has(input)) fail<FormatError>("its input {} is missing", input);
  return node_.inputs[input];
}

Item Call::item(int input) { return scope.look_up(input_name(input)); }

Term Call::parameter(int input) {
  const Item found = item(input);
  if (container_of(found) != Container::Tensor)
    fail<FormatError>("expected a tensor as its input {}, found a {}", input, to_string(container_of(found)));
  return {builder, found.value};
}

Term Call::tensor(int input) {
  const Term value = parameter(input);
  return value->is<op::Weight>() && value->rank() == 0 ? value.with(scope.workspace.fix(value)) : value;
}

std::vector<Value> Call::tensors(int first) {
  std::vector<Value> values;
  for (int input = first; input < input_count(); ++input) values.push_back(tensor(input));
  return values;
}

Shape Call::sizes(int input, SizeRange range) {
  Shape sizes = scope.workspace.sizes(parameter(input), range);
  for (const Size& size : sizes) {
    if (range.min < 0 || size.lower_bound() >= range.min) continue;
    builder.require({size - range.min, Requirement::Test::NonNegative,
                     fmt::format("the size {} to be at least {}", to_string(size), range.min)});
  }
  return sizes;
}

Size Call::size(int input, SizeRange range) { return only(sizes(input, range), input); }

std::vector<int64_t> Call::integers(int input) {
  return converted<int64_t>(required_constants(*this, input));
}
std::vector<double> Call::reals(int input) { return converted<double>(required_constants(*this, input)); }

int64_t Call::integer(int input, std::optional<int64_t> fallback) {
  return fallback && !has(input) ? *fallback : only(integers(input), input);
}

double Call::real(int input, std::optional<double> fallback) {
  return fallback && !has(input) ? *fallback : only(reals(input), input);
}

std::optional<std::vector<double>> Call::known_reals(int input) {
  const auto values = constants(scope.workspace.evaluator(false), parameter(input));
  return values ? std::optional(converted<double>(*values)) : std::nullopt;
}

int64_t Call::fixed(const Size& size) {
  if (!size.is_constant()) scope.workspace.fail_unknown(fmt::format("the size {}", to_string(size)));
  return size.constant();
}

bool Call::has(std::string_view attribute) const {
  const auto found = std::ranges::find(node_.attributes, attribute, &Attribute::name);
  return found != node_.attributes.end() && scope.resolve(*found) != nullptr;
}

const Attribute& Call::attribute(std::string_view name) {
  if (!has(name)) fail<FormatError>("its attribute '{}' is missing", name);
  const Attribute& found = *std::ranges::find(node_.attributes, name, &Attribute::name);
  read_.push_back(found.name);
  return *scope.resolve(found);
}

void Call::ignore(std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) {
    if (has(name)) attribute(name);
  }
}

int64_t Call::integer(std::string_view attribute, std::optional<int64_t> fallback) {
  return held(*this, attribute, fallback, "an integer");
}

double Call::real(std::string_view attribute, std::optional<double> fallback) {
  return held(*this, attribute, fallback, "a float");
}

std::string Call::text(std::string_view attribute, std::optional<std::string_view> fallback) {
  return held(*this, attribute, std::optional<std::string>(fallback), "a string");
}

std::vector<int64_t> Call::integers(std::string_view attribute, std::vector<int64_t> fallback) {
  return held(*this, attribute, std::optional(std::move(fallback)), "a list of integers");
}

std::vector<double> Call::reals(std::string_view attribute, std::vector<double> fallback) {
  return held(*this, attribute, std::optional(std::move(fallback)), "a list of floats");
}

std::vector<std::string> Call::texts(std::string_view attribute, std::vector<std::string> fallback) {
  return held(*this, attribute, std::optional(std::move(fallback)), "a list of strings");
}

Tensor Call::data(std::string_view attribute) {
  // A copy is aligned, and outlives the file.
  return copy_to(scope.workspace.session.reader.read(held<StoredTensor>(*this, attribute, {}, "a tensor")),
                 Device());
}

DType Call::dtype(std::string_view attribute, std::optional<DType> fallback) {
  // Zero is ONNX's "undefined".
  const int64_t number = integer(attribute, fallback ? std::optional<int64_t>(0) : std::nullopt);
  return fallback && number == 0 ? *fallback : dtype_from_number(number);
}

int Call::axis(std::string_view attribute, int rank, std::optional<int64_t> fallback) {
  return normalize_axis(integer(attribute, fallback), rank);
}

std::vector<int> Call::axes(std::string_view attribute, int input, int rank) {
  std::vector<int> found;
  for (const int64_t axis : has(input) ? integers(input) : integers(attribute))
    found.push_back(normalize_axis(axis, rank));
  return found;
}

Items Call::run(std::string_view attribute, const Items& operands) {
  return Body(*this, attribute).lower(operands);
}

void Call::check_all_read() const {
  for (const Attribute& attribute : node_.attributes) {
    // The first is a hint from before opset 6, and the others are tools' notes.
    const bool is_remark = attribute.name == "consumed_inputs" || attribute.name.starts_with("_");
    if (!is_remark && scope.resolve(attribute) != nullptr && std::ranges::count(read_, attribute.name) == 0)
      fail<UnsupportedError>("its attribute '{}' is not supported", attribute.name);
  }
}

}  // namespace roost::onnx
