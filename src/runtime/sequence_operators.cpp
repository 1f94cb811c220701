// Sequences and optionals. Their tensors stay on whichever device they are.
#include <array>

#include "core/fail.h"
#include "core/strided_copy.h"
#include "roost/graph_builder.h"
#include "runtime/host_operators.h"

namespace roost {
namespace {

using Data = std::vector<Datum>;

/// The position in operand `operand`, or the last if there is no such operand. It may count from the end.
int64_t position_in(const HostCall& call, size_t operand, int64_t length, int64_t last) {
  const int64_t position = operand < call.operands.size() ? call.integer(operand) : last;
  if (position < -length || position > last || (position < 0 && length == 0))
    fail<InputError>("position {} is out of range for a sequence of {} tensors", position, length);
  return position < 0 ? position + length : position;
}

Tensor scalar(DType dtype, const Scalar& value) { return Tensor::of(dtype, {}, {&value, 1}); }

Tensor part_of(const Tensor& whole, int axis, int64_t start, int64_t length, bool keep_axis) {
  Extents shape = whole.shape();
  Extents strides = whole.strides();
  const int64_t offset = start * strides[axis] * element_bytes(whole.dtype());
  shape[axis] = length;
  if (!keep_axis) {
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  return whole.viewed_as(whole.dtype(), std::move(shape), std::move(strides), offset);
}

Data construct(const HostCall& call) {
  std::vector<Tensor> sequence;
  for (const Datum& element : call.operands) sequence.push_back(std::get<Tensor>(element));
  return {std::move(sequence)};
}

Data insert(const HostCall& call) {
  std::vector<Tensor> sequence = call.sequence(0);
  const int64_t position = position_in(call, 2, std::ssize(sequence), std::ssize(sequence));
  sequence.insert(sequence.begin() + position, std::get<Tensor>(call.operands.at(1)));
  return {std::move(sequence)};
}

Data erase(const HostCall& call) {
  std::vector<Tensor> sequence = call.sequence(0);
  sequence.erase(sequence.begin() + position_in(call, 1, std::ssize(sequence), std::ssize(sequence) - 1));
  return {std::move(sequence)};
}

Data at(const HostCall& call) {
  const std::vector<Tensor>& sequence = call.sequence(0);
  return {sequence[position_in(call, 1, std::ssize(sequence), std::ssize(sequence) - 1)]};
}

Data split(const HostCall& call) {
  const auto& whole = std::get<Tensor>(call.operands.at(0));
  const int axis = normalize_axis(call.integer("axis"), static_cast<int>(whole.shape().size()));
  const int64_t extent = whole.shape()[axis];
  const Tensor lengths = call.tensor(1);
  const bool is_even = lengths.shape().empty();
  std::vector<Tensor> sequence;
  int64_t start = 0;
  for (int64_t i = 0; is_even ? start < extent : i < lengths.element_count(); ++i) {
    const auto asked = scalar_as<int64_t>(lengths.at(is_even ? 0 : i));
    const int64_t length = is_even ? std::min(asked, extent - start) : asked;
    if (length < (is_even ? 1 : 0) || length > extent - start)
      fail<InputError>("a part of {} from {} on does not fit an axis of {}", length, start, extent);
    sequence.push_back(part_of(whole, axis, start, length, call.flag("keep_axis")));
    start += length;
  }
  if (start != extent) fail<InputError>("expected parts that add up to {}, found {}", extent, start);
  return {std::move(sequence)};
}

Data content(const HostCall& call) {
  if (std::holds_alternative<std::monostate>(call.operands.at(0))) fail<InputError>("the optional is empty");
  return call.operands;
}

constexpr auto operators = std::to_array<HostOperator>({
    {"sequence_construct", construct},
    {"sequence_insert", insert},
    {"sequence_erase", erase},
    {"sequence_at", at},
    {"sequence_split", split},
    {"sequence_length",
     [](const HostCall& call) -> Data { return {scalar(DType::Int64, std::ssize(call.sequence(0)))}; }},
    {"sequence_concat",
     [](const HostCall& call) -> Data {
       return {concatenate(call.sequence(0), call.integer("axis"), call.flag("stack"), call.queue)};
     }},
    {"optional", [](const HostCall& call) { return call.operands.empty() ? Data(1) : call.operands; }},
    {"optional_content", content},
    {"optional_has_content",
     [](const HostCall& call) -> Data {
       return {scalar(DType::Bool, !std::holds_alternative<std::monostate>(call.operands.at(0)))};
     }},
});

}  // namespace

Tensor concatenate(std::span<const Tensor> parts, int64_t axis, bool stack, const Queue& queue) {
  if (parts.empty()) fail<InputError>("there are no tensors to join");
  Extents shape = parts[0].shape();
  const int along = normalize_axis(axis, static_cast<int>(shape.size()) + (stack ? 1 : 0));
  if (stack) shape.insert(shape.begin() + along, 1);
  int64_t total = 0;
  for (const Tensor& part : parts) {
    Extents expected = parts[0].shape();
    if (!stack && part.shape().size() == expected.size()) expected[along] = part.shape()[along];
    if (part.shape() != expected) {
      fail<InputError>("tensors of the shapes {} and {} cannot be joined along axis {}",
                       to_string(parts[0].shape()), to_string(part.shape()), along);
    }
    total += stack ? 1 : expected[along];
  }
  shape[along] = total;

  const Tensor whole = allocate_tensor(parts[0].dtype(), shape, parts.back().device());
  int64_t start = 0;
  for (const Tensor& part : parts) {
    const int64_t length = stack ? 1 : part.shape()[along];
    copy_tensor(part_of(whole, along, start, length, !stack), part, queue);
    start += length;
  }
  // The parts may be freed as soon as this returns.
  drain(whole.device(), queue.on(whole.device()));
  return whole.dtype() == DType::String ? copy_strings(whole) : whole;
}

std::span<const HostOperator> sequence_operators() { return operators; }

}  // namespace roost
