#include "runtime/dispatcher.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"

namespace roost {
namespace {

constexpr std::string_view earlier_call = "an earlier call was at fault, and its outputs are not valid: ";

}  // namespace

void check_output(const TensorInfo& expected, const Extents& shape, const Tensor& output) {
  if (output.dtype() != expected.dtype || output.shape() != shape) {
    fail<InputError>("output '{}': expected {}{}, found {}{}", expected.name, to_string(expected.dtype),
                     to_string(shape), to_string(output.dtype()), to_string(output.shape()));
  }
  if (output.data() == nullptr && output.element_count() > 0)
    fail<InputError>("output '{}' has no memory", expected.name);
}

Dispatcher::Dispatcher(const Program& program, std::vector<void*> weights, bool is_stage)
    : program_(program),
      backend_(backend_for(program.device)),
      signature_(is_stage ? std::nullopt : std::optional(Signature::of_inputs(program.plan))),
      weights_(std::move(weights)) {}

Dispatcher::Caller& Dispatcher::this_caller() {
  // Unlike a thread id, this is never handed on to a later thread.
  thread_local const std::shared_ptr<void> token = std::make_shared<char>();
  const std::lock_guard lock(mutex_);
  Caller* abandoned = nullptr;
  for (Caller& caller : callers_) {
    if (!caller.thread.owner_before(token) && !token.owner_before(caller.thread)) return caller;
    if (caller.thread.expired()) abandoned = &caller;
  }
  if (abandoned == nullptr) {
    abandoned =
        &callers_.emplace_back(Caller{{}, backend_.allocate_shared(program_.device, sizeof(Fault)), {}});
  }
  wait_for(*abandoned);
  *static_cast<Fault*>(abandoned->fault.get()) = {};
  abandoned->thread = token;
  return *abandoned;
}

void Dispatcher::wait_for(Caller& caller) {
  for (const ExecutionContext* context : caller.contexts) context->wait();
  caller.contexts.clear();
}

void Dispatcher::raise_fault(Caller& caller, std::string_view preface) const {
  auto& record = *static_cast<Fault*>(caller.fault.get());
  if (std::atomic_ref(record.site).load(std::memory_order_relaxed) == 0) return;
  // The call at fault may still be writing the record.
  wait_for(caller);
  program_.raise(std::exchange(record, {}), preface);
}

void Dispatcher::wait_for_all() {
  const std::lock_guard lock(mutex_);
  for (const ExecutionContext& context : contexts_) context.wait();
}

void Dispatcher::synchronize() {
  Caller& caller = this_caller();
  wait_for(caller);
  raise_fault(caller, earlier_call);
}

std::vector<Tensor> Dispatcher::collect_outputs(std::span<const Tensor> inputs,
                                                const OutputProvider& provide_output,
                                                std::span<const int64_t> symbols) const {
  const Plan& plan = program_.plan;
  std::vector<Tensor> outputs;
  outputs.reserve(plan.outputs.size());
  for (size_t i = 0; i < plan.outputs.size() - plan.updated_inputs.size(); ++i) {
    const TensorInfo& expected = plan.outputs[i];
    const Extents shape = evaluate(expected.shape, symbols);
    check_output(expected, shape, outputs.emplace_back(provide_output(i, shape)));
  }
  for (const size_t input : plan.updated_inputs) outputs.push_back(inputs[input]);
  return outputs;
}

ExecutionContext* Dispatcher::take_context(bool for_recording) {
  const std::lock_guard lock(mutex_);
  if (for_recording || idle_.empty()) return &contexts_.emplace_back(program_, weights_);
  ExecutionContext* context = idle_.back();
  idle_.pop_back();
  return context;
}

void Dispatcher::give_back(ExecutionContext* context) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(context);
}

void Dispatcher::rehearse(const Call& call) {
  ExecutionContext* context = take_context(false);
  // A back end may wait for a shape to recur before it invests in it.
  context->run(call);
  context->run(call);
  context->wait();
  give_back(context);
}

void Dispatcher::run(std::span<const Tensor> inputs, const OutputProvider& provide_output,
                     std::optional<Stream> stream) {
  std::vector<int64_t> symbols(program_.plan.symbols.size());
  signature_.value().bind(inputs, symbols);  // NOLINT(bugprone-unchecked-optional-access)
  check_requirements(program_.plan.requirements, program_.plan.symbols, symbols);
  const std::vector<Tensor> outputs = collect_outputs(inputs, provide_output, symbols);
  const auto is_local = [&](const Tensor& tensor) { return tensor.device() == program_.device; };
  const bool waits = !stream || program_.device.is_host() || !std::ranges::all_of(inputs, is_local) ||
                     !std::ranges::all_of(outputs, is_local);
  const bool is_recorded = stream && backend_.is_recording(program_.device, *stream);
  if (is_recorded && waits) {
    fail<InputError>("a call on a stream that is being captured needs every tensor on {}",
                     to_string(program_.device));
  }
  const auto is_transfer = [](const Step& step) { return std::holds_alternative<TransferStep>(step); };
  if (is_recorded && std::ranges::any_of(program_.plan.steps, is_transfer)) {
    fail<InputError>(
        "a call on a stream that is being captured cannot leave {}, but this engine copies between devices",
        to_string(program_.device));
  }

  launch({symbols, inputs, outputs, nullptr, stream.value_or(Stream{}), is_recorded}, waits);
}

void Dispatcher::run_and_wait(std::span<const int64_t> symbols, std::span<const Tensor> inputs,
                              std::span<const Tensor> outputs, Stream stream) {
  launch({symbols, inputs, outputs, nullptr, stream}, true);
}

void Dispatcher::launch(Call call, bool waits) {
  const bool is_recorded = call.is_recorded;
  Caller& caller = this_caller();
  call.fault = static_cast<Fault*>(caller.fault.get());
  if (waits) wait_for(caller);
  if (!is_recorded) raise_fault(caller, earlier_call);
  std::exception_ptr failure;
  try {
    // A recording may be replayed at any time, so it keeps its context for as long as the engine lives.
    const auto release = [&](ExecutionContext* context) {
      if (!is_recorded) give_back(context);
    };
    const std::unique_ptr<ExecutionContext, decltype(release)> context(take_context(is_recorded), release);
    if (std::ranges::count(caller.contexts, context.get()) == 0) caller.contexts.push_back(context.get());
    context->run(call);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  // Even if a step has failed: work may be in flight, and a stray index before it may be the cause.
  if (waits) {
    wait_for(caller);
    raise_fault(caller, "");
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace roost
