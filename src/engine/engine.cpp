#include "roost/engine.h"

#include <algorithm>
#include <shared_mutex>

#include "core/fail.h"
#include "core/overloaded.h"
#include "core/text.h"
#include "engine/refit.h"
#include "engine/variants.h"

namespace roost {
namespace {

void check_present(const Engine::State& state) {
  if (!state.target.device.present) {
    fail<DeviceError>(
        "this engine was built with arch=\"{}\" for hardware elsewhere: it can be inspected but not run. "
        "Save it, and load it there",
        state.target.device.architecture);
  }
}

Queue queue_for(const Engine::State& state, std::optional<Stream> stream) {
  const Device& device = state.target.device.device;
  if (stream && backend_for(device).is_recording(device, *stream))
    fail<InputError>("this engine waits for results on the host, so its stream cannot be captured");
  return {device, stream.value_or(Stream{})};
}

/// Writes the updated inputs, and gives the other outputs in memory that the engine may share.
std::vector<Datum> run_script(const Engine::State& state, std::span<const Datum> inputs, const Queue& queue) {
  std::vector<Datum> outputs = state.director->run(inputs, queue);
  const std::vector<size_t>& updated = state.script->updated_inputs;
  // An output may be the very input that is about to be overwritten.
  for (size_t i = 0; i < outputs.size() && !updated.empty(); ++i) {
    if (auto* tensor = std::get_if<Tensor>(&outputs[i])) *tensor = copy_to(*tensor, tensor->device());
  }
  for (size_t i = 0; i < updated.size(); ++i)
    copy_tensor(std::get<Tensor>(inputs[updated[i]]), std::get<Tensor>(outputs[state.outputs.size() + i]),
                queue);
  drain(queue.device, queue.stream);
  outputs.resize(state.outputs.size());
  return outputs;
}

void deliver(const TensorInfo& expected, const Tensor& result, const Tensor& output, const Queue& queue) {
  if (expected.dtype == DType::String) {
    fail<InputError>(
        "output '{}' cannot be written to memory on {}: strings stay on the host, in a tensor that the "
        "engine makes",
        expected.name, to_string(output.device()));
  }
  check_output(expected, result.shape(), output);
  copy_tensor(output, result, queue);
  drain(queue.device, queue.stream);
}

const Tensor& tensor_in(const Datum& result, const TensorInfo& expected) {
  if (expected.container != Container::Tensor)
    fail<InputError>("output '{}' is a {}, which only Engine::call can give", expected.name,
                     to_string(expected.container));
  return std::get<Tensor>(result);
}

void run_on(const Engine::State& state, std::span<const Tensor> inputs, const OutputProvider& provide_output,
            std::optional<Stream> stream) {
  if (!state.script) return state.stages[0]->dispatcher->run(inputs, provide_output, stream);
  const Queue queue = queue_for(state, stream);
  const std::vector<Datum> results =
      run_script(state, std::vector<Datum>(inputs.begin(), inputs.end()), queue);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = tensor_in(results[i], state.outputs[i]);
    deliver(state.outputs[i], result, provide_output(i, result.shape()), queue);
  }
}

std::vector<Datum> call_on(const Engine::State& state, std::span<const Datum> inputs,
                           std::optional<Stream> stream) {
  const Queue queue = queue_for(state, stream);
  if (!state.script) {
    std::vector<Tensor> tensors;
    for (const Datum& input : inputs) {
      if (!std::holds_alternative<Tensor>(input)) fail<InputError>("this engine takes tensors only");
      tensors.push_back(std::get<Tensor>(input));
    }
    std::vector<Datum> results(state.outputs.size());
    const auto provide = [&](size_t index, const Extents& shape) {
      return results[index].emplace<Tensor>(
          allocate_tensor(state.outputs[index].dtype, shape, state.outputs[index].device));
    };
    run_on(state, tensors, provide, queue.stream);
    state.stages[0]->dispatcher->synchronize();
    return results;
  }
  std::vector<Datum> results = run_script(state, inputs, queue);
  for (size_t i = 0; i < results.size(); ++i) {
    const auto own = [&](Tensor& tensor) { tensor = copy_to(tensor, state.outputs[i].device); };
    std::visit(Overloaded{own, [&](std::vector<Tensor>& sequence) { std::ranges::for_each(sequence, own); },
                          [](std::monostate) {}},
               results[i]);
  }
  return results;
}

/// Calls `use` with the engine that takes these inputs: this one, or one of its variants.
void serve(const Engine::State& state, const auto& inputs, std::optional<Stream> stream, const auto& use) {
  check_present(state);
  const std::shared_lock same_weights(state.gate);
  if (!state.is_ready) check_complete(state);
  if (!state.variants) return use(state);
  try {
    if (state.variants->is_general()) return use(state);
  } catch (const SizeMismatch&) {  // NOLINT(bugprone-empty-catch): a variant takes them, or says why not
  }
  // The values of inputs may be read, so they have to be there.
  const Queue queue = queue_for(state, stream);
  drain(queue.device, queue.stream);
  state.variants->run(state, std::vector<Datum>(inputs.begin(), inputs.end()),
                      [&](const Engine& variant) { use(variant.state()); });
}

void check_names(const TensorMap& given, const std::vector<TensorInfo>& known, std::string_view what) {
  for (const auto& entry : given) {
    if (std::ranges::count(known, entry.first, &TensorInfo::name) == 0) {
      fail<InputError>("unknown {} '{}': expected one of {}", what, entry.first,
                       join(known, ", ", &TensorInfo::name));
    }
  }
}

}  // namespace

const Device& Engine::device() const { return state_->target.device.device; }
const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const std::vector<TensorInfo>& Engine::weights() const { return state_->weights; }

Report Engine::report() const {
  const std::optional<Engine> variant =
      state_->variants && !state_->variants->is_general() ? state_->variants->latest() : std::nullopt;
  Report report = variant ? variant->report() : state_->report;
  if (state_->variants) report.variant_count = state_->variants->compiled_count();
  return report;
}

void Engine::run(std::span<const Tensor> inputs, const OutputProvider& provide_output,
                 std::optional<Stream> stream) const {
  serve(*state_, inputs, stream, [&](const State& state) { run_on(state, inputs, provide_output, stream); });
}

std::vector<Datum> Engine::call(std::span<const Datum> inputs, std::optional<Stream> stream) const {
  std::vector<Datum> results;
  serve(*state_, inputs, stream, [&](const State& state) { results = call_on(state, inputs, stream); });
  return results;
}

TensorMap Engine::run(const TensorMap& inputs, TensorMap outputs, std::optional<Stream> stream) const {
  check_names(inputs, this->inputs(), "input");
  check_names(outputs, this->outputs(), "output");
  std::vector<Tensor> ordered;
  for (const TensorInfo& input : this->inputs()) {
    const auto found = inputs.find(input.name);
    if (found == inputs.end()) fail<InputError>("the input '{}' is missing", input.name);
    ordered.push_back(found->second);
  }
  if (std::ranges::count(this->outputs(), DType::String, &TensorInfo::dtype) > 0) {
    const std::vector<Datum> results = call(std::vector<Datum>(ordered.begin(), ordered.end()), stream);
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorInfo& output = this->outputs()[i];
      const Tensor& result = tensor_in(results[i], output);
      if (const auto [given, is_new] = outputs.emplace(output.name, result); !is_new)
        deliver(output, result, given->second, queue_for(*state_, stream));
    }
    return outputs;
  }
  const auto provide = [&](size_t index, const Extents& shape) {
    const TensorInfo& output = this->outputs()[index];
    if (!outputs.contains(output.name))
      outputs[output.name] = allocate_tensor(output.dtype, shape, output.device);
    return outputs[output.name];
  };
  run(ordered, provide, stream);
  return outputs;
}

void Engine::synchronize() const {
  check_present(*state_);
  if (!state_->script && state_->is_ready) state_->stages[0]->dispatcher->synchronize();
}

}  // namespace roost
