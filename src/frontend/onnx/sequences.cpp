// Sequences and optionals. A sequence whose elements are known never exists at run time.
#include "frontend/onnx/sequences.h"

#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

constexpr int64_t most_known_elements = 1024;

using Arguments = decltype(op::Control::arguments);

Item known_sequence(Values elements, DType dtype) { return {nullptr, std::move(elements), dtype}; }

Item run_time_sequence(GraphBuilder& builder, std::string name, DType dtype, std::optional<Shape> shape,
                       Values operands, Arguments arguments = {}) {
  const op::CallResult result{dtype, {}, {}, Container::Sequence};
  return {builder.control({std::move(name), {result}, std::move(arguments)}, std::move(operands))[0],
          std::nullopt, dtype, std::move(shape)};
}

Item sequence_input(Call& call) {
  Item item = call.item(0);
  if (container_of(item) != Container::Sequence)
    fail<FormatError>("expected a sequence, found a {}", to_string(container_of(item)));
  return item;
}

/// Counted from the front, if the elements and the position are known. Null means `last`.
std::optional<int64_t> known_position(Workspace& workspace, const Item& sequence, Value position,
                                      int64_t beyond) {
  if (position != nullptr && (!is_integer(position->dtype()) || element_count(position->shape()) != 1))
    fail<FormatError>("expected one integer as the position, found {}", to_string(position->type));
  if (!sequence.elements) return std::nullopt;
  const int64_t length = std::ssize(*sequence.elements);
  const std::optional<Size> asked =
      position == nullptr ? length - 1 + beyond : as_size(workspace.evaluator(false).elements(position)[0]);
  if (!asked || !asked->is_constant()) return std::nullopt;
  if (asked->constant() < -length || asked->constant() >= length + beyond)
    fail<FormatError>("position {} is out of range for a sequence of {} tensors", asked->constant(), length);
  return asked->constant() < 0 ? asked->constant() + length : asked->constant();
}

Items construct(Call& call) {
  const Values elements = call.tensors();
  for (const Value element : elements) {
    if (element->dtype() != elements[0]->dtype()) fail<FormatError>("expected tensors of one dtype");
  }
  return {known_sequence(elements, elements.at(0)->dtype())};
}

Items erase(Call& call) {
  Item sequence = sequence_input(call);
  const Value position = call.optional_tensor(1);
  if (const auto known = known_position(call.scope.workspace, sequence, position, 0);
      known && sequence.elements) {
    sequence.elements->erase(sequence.elements->begin() + *known);
    return {sequence};
  }
  Values operands{value_of(call.builder, sequence)};
  if (position != nullptr) operands.push_back(position);
  return {
      run_time_sequence(call.builder, "sequence_erase", sequence.dtype, element_shape(sequence), operands)};
}

Items split(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  const int axis = call.axis("axis", x->rank(), 0);
  const bool keeps_axis = call.flag("keepdims", true) || call.has(1);
  const Value asked = call.has(1) ? call.tensor(1) : builder.size_value(1);
  if (!is_integer(asked->dtype()) || asked->rank() > 1)
    fail<FormatError>("expected a length or a vector of them");
  const Size& extent = x->size(axis);

  Shape lengths;
  const std::optional<Size> even =
      asked->rank() == 0 ? as_size(call.scope.workspace.evaluator(false).elements(asked)[0]) : std::nullopt;
  const bool is_even = even && even->is_constant() && even->constant() > 0 && extent.is_constant() &&
                       extent.constant() / even->constant() <= most_known_elements;
  const bool is_listed = asked->rank() == 1 && call.scope.workspace.evaluator(false).is_decidable(asked);
  if (!is_even && !is_listed) {
    Shape shape = x->shape();
    shape[axis] = even == Size(1) ? 1 : -1;
    if (!keeps_axis) shape.erase(shape.begin() + axis);
    return {run_time_sequence(builder, "sequence_split", x->dtype(), shape, {x, asked},
                              {{"axis", {Size(axis)}}, {"keep_axis", {keeps_axis}}})};
  }
  if (is_listed) lengths = call.sizes(1);
  for (int64_t start = 0; even && is_even && start < extent.constant(); start += even->constant())
    lengths.push_back(min(*even, extent - start));
  Values parts = frontend::split(builder, x, axis, lengths);
  for (Value& part : parts) part = keeps_axis ? part : frontend::drop_axes(builder, part, {axis});
  return {known_sequence(parts, x->dtype())};
}

Value concatenate(Call& call) {
  GraphBuilder& builder = call.builder;
  const Item sequence = sequence_input(call);
  const bool stacks = call.flag("new_axis");
  std::optional<Shape> shape = element_shape(sequence);
  if (!shape) fail<FormatError>("there are no tensors to join");
  expect_one_rank(shape);
  const int axis = call.axis("axis", static_cast<int>(shape->size()) + (stacks ? 1 : 0));
  if (sequence.elements) {
    Values parts = *sequence.elements;
    for (Value& part : parts) part = stacks ? frontend::unsqueeze(builder, part, axis) : part;
    return builder.concat(parts, axis);
  }
  if (stacks) shape->insert(shape->begin() + axis, -1);
  (*shape)[axis] = -1;
  return builder.control({"sequence_concat",
                          {{sequence.dtype, with_symbols(builder, *shape)}},
                          {{"axis", {Size(axis)}}, {"stack", {stacks}}}},
                         {sequence.value})[0];
}

Items optional(Call& call) {
  if (call.has(0)) {
    call.ignore({"type"});
    const Item content = call.item(0);
    const Value wrapped = value_as(
        call.builder, content,
        container_of(content) == Container::Tensor ? Container::OptionalTensor : Container::OptionalSequence);
    return {{wrapped, std::nullopt, wrapped->dtype(), element_shape(content)}};
  }
  const auto* type = std::get_if<ValueType>(&call.attribute("type").held);
  if (type == nullptr || !type->dtype) fail<FormatError>("expected the type of a tensor or of a sequence");
  const Container container =
      type->container == Container::Tensor ? Container::OptionalTensor : Container::OptionalSequence;
  return {{call.builder.control({"optional", {{*type->dtype, {}, {}, container}}}, {})[0], std::nullopt,
           *type->dtype}};
}

Items content(Call& call) {
  const Item item = call.item(0);
  if (!is_optional(container_of(item))) return {item};
  const Container inside =
      container_of(item) == Container::OptionalTensor ? Container::Tensor : Container::Sequence;
  return {{value_as(call.builder, item, inside), std::nullopt, item.dtype, item.shape}};
}

Value has_content(Call& call) {
  if (!call.has(0) || !is_optional(container_of(call.item(0))))
    return call.builder.constant(call.has(0), DType::Bool);
  return call.builder.control({"optional_has_content", {{DType::Bool, {}}}}, {call.item(0).value})[0];
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"ConcatFromSequence", concatenate},
    {"Optional", optional},
    {"OptionalGetElement", content},
    {"OptionalHasElement", has_content},
    {"SequenceAt",
     +[](Call& call) { return sequence_at(call.scope.workspace, sequence_input(call), call.tensor(1)); }},
    {"SequenceConstruct", construct},
    {"SequenceEmpty",
     +[](Call& call) { return Items{known_sequence({}, call.dtype("dtype", DType::Float32))}; }},
    {"SequenceErase", erase},
    {"SequenceInsert",
     +[](Call& call) {
       return Items{sequence_insert(call.scope.workspace, sequence_input(call), call.tensor(1),
                                    call.optional_tensor(2))};
     }},
    {"SequenceLength",
     +[](Call& call) { return sequence_length(call.scope.workspace, sequence_input(call)); }},
    {"SplitToSequence", split},
});

}  // namespace

Value sequence_length(Workspace& workspace, const Item& sequence) {
  if (sequence.elements) return workspace.builder.size_value(std::ssize(*sequence.elements));
  return workspace.builder.control({"sequence_length", {{DType::Int64, {}}}}, {sequence.value})[0];
}

Value sequence_at(Workspace& workspace, const Item& sequence, Value position) {
  GraphBuilder& builder = workspace.builder;
  if (const auto known = known_position(workspace, sequence, position, 0); known && sequence.elements)
    return (*sequence.elements)[*known];
  const Shape shape = with_symbols(builder, element_shape(sequence).value_or(Shape()));
  return builder.control({"sequence_at", {{sequence.dtype, shape}}},
                         {value_of(builder, sequence), position})[0];
}

Item sequence_insert(Workspace& workspace, const Item& sequence, Value tensor, Value position) {
  if (tensor->dtype() != sequence.dtype)
    fail<FormatError>("expected a tensor of {}, found {}", to_string(sequence.dtype),
                      to_string(tensor->dtype()));
  if (const auto known = known_position(workspace, sequence, position, 1); known && sequence.elements) {
    Values elements = *sequence.elements;
    elements.insert(elements.begin() + *known, tensor);
    return known_sequence(elements, sequence.dtype);
  }
  Values operands{value_of(workspace.builder, sequence), tensor};
  if (position != nullptr) operands.push_back(position);
  return run_time_sequence(workspace.builder, "sequence_insert", sequence.dtype,
                           either_shape(element_shape(sequence), tensor->shape()), operands);
}

std::span<const Lowering> sequence_lowerings() { return lowerings; }

}  // namespace roost::onnx
