#include "runtime/director.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strided_copy.h"

namespace roost {
namespace {

std::vector<bool> inherited_symbols(const Script& script) {
  std::vector<bool> bound(script.inherited, true);
  bound.resize(script.symbols.size());
  return bound;
}

}  // namespace

Director::Director(const Script& script, std::span<Dispatcher* const> stages,
                   std::shared_ptr<TensorPool> pool)
    : script_(script),
      bound_(inherited_symbols(script)),
      signature_(script.symbols, script.inputs, bound_, "input"),
      pool_(std::move(pool)) {
  for (const Script::Step& step : script.steps) {
    Prepared& prepared = steps_.emplace_back();
    if (step.stage >= 0) {
      prepared.stage = stages[step.stage];
      continue;
    }
    prepared.results.emplace(script.symbols, step.result_types, bound_, "a result of");
    for (const Script& body : step.bodies) prepared.bodies.emplace_back(body, stages, pool_);
    const size_t expected_bodies = step.control.name == "if" ? 2 : (step.control.name == "loop" ? 1 : 0);
    if (step.bodies.size() != expected_bodies)
      fail<FormatError>("{} takes {} bodies, found {}", step.control.name, expected_bodies,
                        step.bodies.size());
    if (step.bodies.empty()) prepared.host = &find_host_operator(step.control.name);
  }
}

std::vector<Datum> Director::run(std::span<const Datum> inputs, const Queue& queue,
                                 std::span<const int64_t> inherited) const {
  std::vector<int64_t> symbols(script_.symbols.size());
  std::copy_n(inherited.begin(), script_.inherited, symbols.begin());
  signature_.bind(inputs, symbols);
  check_requirements(script_.requirements, script_.symbols, symbols);
  std::vector<Datum> slots = script_.slots;
  std::ranges::copy(inputs, slots.begin());

  for (size_t i = 0; i < steps_.size(); ++i) {
    const Script::Step& step = script_.steps[i];
    const Prepared& prepared = steps_[i];
    HostCall call{step.control, {}, symbols, queue};
    for (const int slot : step.operands) call.operands.push_back(slots[slot]);
    for (const int slot : step.released) slots[slot] = {};
    std::vector<Datum> results;
    if (prepared.results) {
      try {
        results = run_control(prepared, call);
      } catch (const SizeMismatch&) {
        throw;
      } catch (const InputError& error) {
        fail<InputError>("{}: {}", step.source.empty() ? step.control.name : step.source, error.what());
      }
      prepared.results->bind(results, symbols);
      check_requirements(step.requirements, script_.symbols, symbols);
    } else {
      results = run_stage(step, *prepared.stage, call);
    }
    for (size_t result = 0; result < results.size(); ++result) {
      if (step.results[result] >= 0) slots[step.results[result]] = std::move(results[result]);
    }
  }

  std::vector<Datum> outputs;
  outputs.reserve(script_.output_slots.size());
  for (const int slot : script_.output_slots) outputs.push_back(slots[slot]);
  return outputs;
}

std::vector<Datum> Director::run_stage(const Script::Step& step, Dispatcher& stage,
                                       const HostCall& call) const {
  // A stage prepares itself for each set of values, so those that do not concern it are left out.
  std::vector<int64_t> symbols(call.symbols.size());
  for (const int id : step.symbols) symbols[id] = call.symbols[id];
  std::vector<Tensor> operands;
  operands.reserve(call.operands.size());
  for (const Datum& operand : call.operands) operands.push_back(std::get<Tensor>(operand));
  std::vector<Tensor> outputs;
  outputs.reserve(step.result_types.size());
  for (const TensorInfo& result : step.result_types)
    outputs.push_back(pool_->allocate(result.dtype, evaluate(result.shape, symbols), result.device));
  stage.run_and_wait(symbols, operands, outputs, call.queue.stream);

  std::vector<Datum> results;
  results.reserve(outputs.size());
  // Kernels move only the pointers to strings, which their operands own.
  for (const Tensor& output : outputs)
    results.emplace_back(output.dtype() == DType::String ? copy_strings(output) : output);
  return results;
}

std::vector<Datum> Director::run_control(const Prepared& prepared, const HostCall& call) {
  if (prepared.host != nullptr) return prepared.host->run(call);
  if (prepared.bodies.size() == 1) return run_loop(prepared.bodies[0], call);
  return prepared.bodies[call.integer(0) != 0 ? 0 : 1].run(std::span(call.operands).subspan(1), call.queue,
                                                           call.symbols);
}

std::vector<Datum> Director::run_loop(const Director& body, const HostCall& call) {
  const int64_t carried = call.integer("carried");
  const int64_t trips = call.integer(1);
  const auto& declared = call.control.results;
  if (carried < 0 || carried > std::ssize(declared) || carried + 2 > std::ssize(call.operands) ||
      body.script_.outputs.size() != declared.size() + 1) {
    fail<FormatError>("a loop's operands, body and results do not fit each other");
  }
  std::vector<Datum> state(call.operands.begin() + 1, call.operands.end());
  std::vector<std::vector<Tensor>> stacks(declared.size() - carried);
  bool goes_on = call.integer(0) != 0;
  for (int64_t trip = 0; goes_on && trip < trips; ++trip) {
    const Scalar number = trip;
    state[0] = Tensor::of(DType::Int64, {}, {&number, 1});
    HostCall next{call.control, body.run(state, call.queue, call.symbols), call.symbols, call.queue};
    goes_on = next.integer(0) != 0;
    std::move(next.operands.begin() + 1, next.operands.begin() + 1 + carried, state.begin() + 1);
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(std::get<Tensor>(next.operands[1 + carried + i]));
  }

  std::vector<Datum> results(state.begin() + 1, state.begin() + 1 + carried);
  for (const std::vector<Tensor>& stack : stacks) {
    const op::CallResult& type = declared[results.size()];
    // Symbols that have no value yet are zero.
    results.emplace_back(stack.empty() ? Tensor::empty(type.dtype, evaluate(type.shape, call.symbols))
                                       : concatenate(stack, 0, true, call.queue));
  }
  return results;
}

}  // namespace roost
