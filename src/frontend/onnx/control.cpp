#include <algorithm>
#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/repeat.h"
#include "frontend/onnx/sequences.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

Items inputs_from(Call& call, int first, int end) {
  Items items;
  for (int input = first; input < end; ++input) items.push_back(call.item(input));
  return items;
}

Items after_true(GraphBuilder& builder, Items items) {
  items.insert(items.begin(), {builder.constant(true, DType::Bool)});
  return items;
}

Items branch_at_run_time(Call& call, const std::array<Body, 2>& bodies) {
  Workspace& workspace = call.scope.workspace;
  std::array<Workspace, 2> inner{Workspace(&workspace), Workspace(&workspace)};
  const size_t inherited = inner[0].inherited();
  std::array<std::vector<Value>, 2> operands;
  std::array<Items, 2> outputs;
  for (const size_t side : {0, 1}) {
    // Each takes what either needs, in one order.
    const std::array captured{Body(bodies[0], inner[side], operands[side]),
                              Body(bodies[1], inner[side], operands[side])};
    outputs[side] = captured[side].lower({});
  }
  if (outputs[0].size() != outputs[1].size())
    fail<FormatError>("expected branches with as many outputs, found {} and {}", outputs[0].size(),
                      outputs[1].size());

  std::vector<std::optional<Shape>> shapes;
  for (size_t i = 0; i < outputs[0].size(); ++i) {
    shapes.push_back(seen_from_outside(
        either_shape(element_shape(outputs[0][i]), element_shape(outputs[1][i])), inherited));
    const Container container = std::max(container_of(outputs[0][i]), container_of(outputs[1][i]));
    if (container == Container::Tensor) expect_one_rank(shapes.back());
    for (const size_t side : {0, 1})
      inner[side].builder.output(std::to_string(i),
                                 value_as(inner[side].builder, outputs[side][i], container));
  }
  Items results;
  for (const Value result : call.builder.branch(call.tensor(0), std::move(inner[0].builder).finish(),
                                                std::move(inner[1].builder).finish(), operands[0]))
    results.push_back({result, std::nullopt, result->dtype(), shapes[results.size()]});
  return results;
}

Items branch(Call& call) {
  const std::array bodies{Body(call, "then_branch"), Body(call, "else_branch")};
  const auto taken = [&] { return bodies[call.integer(0) != 0 ? 0 : 1].lower({}); };
  if (call.known_reals(0)) return taken();
  Workspace& workspace = call.scope.workspace;
  try {
    return branch_at_run_time(call, bodies);
  } catch (const Error&) {
    // Exporters use branches to pick a rank, and to guard what only some shapes allow.
    if (workspace.session.is_exact) throw;
  }
  return taken();
}

Items loop(Call& call) {
  const auto step = [](const Trip& trip) {
    Items inputs = after_true(trip.workspace.builder, trip.carried);
    inputs.insert(inputs.begin(), {trip.number});
    // Some bodies declare these two as vectors.
    for (size_t i = 0; i < std::min<size_t>(2, trip.body.graph().inputs.size()); ++i) {
      const auto& shape = trip.body.graph().inputs[i].type.shape;
      inputs[i].value = trip.workspace.builder.reshape(inputs[i].value, Shape(shape ? shape->size() : 0, 1));
    }
    return trip.body.lower(inputs);
  };
  return repeat(
      call,
      {call.optional_tensor(0), call.optional_tensor(1), inputs_from(call, 2, call.input_count()), {}, step});
}

/// Reads or writes a scanned tensor along `axis`, in either direction, as if along the first.
struct Course {
  int64_t axis = 0;
  bool is_backward = false;
};

std::vector<Course> courses(Call& call, std::string_view axes, std::string_view directions, size_t count) {
  const std::vector<int64_t> along = call.integers(axes, std::vector<int64_t>(count));
  const std::vector<int64_t> backward = call.integers(directions, std::vector<int64_t>(count));
  if (along.size() != count || backward.size() != count)
    fail<FormatError>("expected {} of {} and of {}", count, axes, directions);
  std::vector<Course> found;
  for (size_t i = 0; i < count; ++i) found.push_back({along[i], backward[i] != 0});
  return found;
}

Items scan_once(Call& call, const Items& inputs, int64_t scanned) {
  GraphBuilder& builder = call.builder;
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail<FormatError>("expected 1 to {} scanned inputs, found {}", inputs.size(), scanned);
  const Items states(inputs.begin(), inputs.end() - scanned);
  Items rows;
  for (const Course& course :
       courses(call, "scan_input_axes", call.opset() < 9 ? "directions" : "scan_input_directions", scanned)) {
    const Value x = value_as(builder, inputs[states.size() + rows.size()], Container::Tensor);
    const Value forward = frontend::move_axis(builder, x, normalize_axis(course.axis, x->rank()), 0);
    rows.push_back({course.is_backward ? frontend::flip(builder, forward, 0) : forward});
    builder.require(
        {forward->size(0) - rows[0].value->size(0), Requirement::Test::Zero, "scanned inputs of one length"});
  }
  const auto step = [](const Trip& trip) {
    Items operands = trip.carried;
    for (const Item& row : trip.fixed)
      operands.push_back({trip.workspace.builder.gather(row.value, {trip.number})});
    return after_true(trip.workspace.builder, trip.body.lower(operands));
  };
  const Size length = rows[0].value->size(0);
  Items results = repeat(call, {builder.size_value(length), nullptr, states, rows, step});

  size_t next = states.size();
  for (const Course& course :
       courses(call, "scan_output_axes", "scan_output_directions", results.size() - next)) {
    Value& stack = results[next++].value;
    Shape shape = stack->shape();
    shape[0] = length;
    stack = builder.reshape(stack, shape);
    stack = frontend::move_axis(builder, course.is_backward ? frontend::flip(builder, stack, 0) : stack, 0,
                                normalize_axis(course.axis, stack->rank()));
  }
  return results;
}

Items scan(Call& call) {
  GraphBuilder& builder = call.builder;
  const int64_t scanned = call.integer("num_scan_inputs");
  if (call.opset() >= 9) return scan_once(call, inputs_from(call, 0, call.input_count()), scanned);

  // Before that, every tensor has a batch axis in front, and each entry may have a length of its own.
  const Values tensors = call.tensors(1);
  const int64_t batch = call.fixed(tensors.at(0)->size(0));
  const Size length = tensors.back()->size(1);
  const Shape lengths = call.has(0) ? call.sizes(0) : Shape(batch, length);
  std::vector<Values> parts;
  for (int64_t entry = 0; entry < batch; ++entry) {
    Items inputs;
    for (const Value tensor : tensors) {
      const Value part = builder.gather(tensor, {builder.size_value(entry)});
      const bool is_scanned = std::ssize(inputs) + scanned >= std::ssize(tensors);
      inputs.push_back(
          {is_scanned ? builder.slice(part, 0, 0, min(lengths.at(entry), part->size(0))) : part});
    }
    const Items results = scan_once(call, inputs, scanned);
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      Value result = value_as(builder, results[i], Container::Tensor);
      if (i + scanned >= tensors.size()) result = builder.pad(result, 0, 0, length - result->size(0), 0.0);
      parts[i].push_back(frontend::unsqueeze(builder, result, 0));
    }
  }
  Items results;
  for (const Values& part : parts) results.push_back({builder.concat(part, 0)});
  return results;
}

Items sequence_map(Call& call) {
  const Items inputs = inputs_from(call, 0, call.input_count());
  if (container_of(inputs.at(0)) != Container::Sequence)
    fail<FormatError>("expected a sequence as its first input");
  Items empty;
  for (const ValueRecord& output : Body(call, "body").graph().outputs) {
    if (!output.type.dtype) fail<FormatError>("its body does not say what dtype '{}' has", output.name);
    empty.push_back({nullptr, Values(), *output.type.dtype});
  }
  const auto step = [](const Trip& trip) {
    Items operands = trip.fixed;
    for (Item& operand : operands) {
      if (container_of(operand) == Container::Sequence)
        operand = {sequence_at(trip.workspace, operand, trip.number)};
    }
    Items outputs = trip.body.lower(operands);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = sequence_insert(trip.workspace, trip.carried[i],
                                   value_as(trip.workspace.builder, outputs[i], Container::Tensor), nullptr);
    return after_true(trip.workspace.builder, outputs);
  };
  return repeat(call, {sequence_length(call.scope.workspace, inputs[0]), nullptr, empty, inputs, step});
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
});

}  // namespace

std::span<const Lowering> control_lowerings() { return lowerings; }

}  // namespace roost::onnx
