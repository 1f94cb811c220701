#include "roost/engine.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text.h"
#include "engine/state.h"

namespace roost {
namespace {

Dispatcher& dispatcher_of(Engine::State& state) {
  if (!state.dispatcher) {
    fail<DeviceError>(
        "this engine was built with arch=\"{}\" for hardware elsewhere: it can be inspected but not run",
        state.architecture);
  }
  return *state.dispatcher;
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

const Device& Engine::device() const { return state_->program.device; }
const std::vector<TensorInfo>& Engine::inputs() const { return state_->program.plan.inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const std::vector<TensorInfo>& Engine::weights() const { return state_->weights; }
const Report& Engine::report() const { return state_->report; }

void Engine::run(std::span<const Tensor> inputs, const OutputProvider& provide_output,
                 std::optional<Stream> stream) const {
  dispatcher_of(*state_).run(inputs, provide_output, stream);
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
  const auto provide = [&](size_t index, const Extents& shape) {
    const TensorInfo& output = this->outputs()[index];
    if (!outputs.contains(output.name))
      outputs[output.name] = allocate_tensor(output.dtype, shape, output.device);
    return outputs[output.name];
  };
  run(ordered, provide, stream);
  return outputs;
}

void Engine::synchronize() const { dispatcher_of(*state_).synchronize(); }

}  // namespace roost
