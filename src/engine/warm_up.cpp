#include "engine/warm_up.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "core/elements.h"

namespace roost {
namespace {

/// Noise for floats, since zeros run faster than real data and hide faults. Ones make valid ids and masks.
Tensor made_up(DType dtype, Extents shape, const Device& device) {
  constexpr int64_t period = 4099;
  const Tensor tensor = Tensor::empty(dtype, std::move(shape));
  auto* data = static_cast<char*>(tensor.data());
  const int64_t width = element_bytes(dtype);
  std::minstd_rand generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same input every time
  std::uniform_real_distribution<double> noise(-1, 1);
  for (int64_t i = 0; i < std::min(period, tensor.element_count()); ++i) {
    store_element(data + i * width, dtype, is_float(dtype) ? noise(generator) : 1.0);
  }
  for (int64_t done = period * width; done < tensor.byte_count(); done *= 2) {
    std::memcpy(data + done, data, std::min(done, tensor.byte_count() - done));
  }
  return copy_to(tensor, device);
}

}  // namespace

void warm_up(Stage& stage, const std::vector<void*>& weights) {
  const Program& program = stage.program;
  const Plan& plan = program.plan;
  if (std::ranges::none_of(program.executables,
                           [](const auto& executable) { return executable && executable->is_tunable(); }))
    return;

  const std::vector<int64_t> symbols = optimal_symbols(plan.symbols);
  const auto is_met = [&](const Requirement& requirement) { return holds(requirement, symbols); };
  if (stage.has_measured_sizes || !std::ranges::all_of(plan.requirements, is_met)) return;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (const TensorInfo& input : plan.inputs)
    inputs.push_back(made_up(input.dtype, evaluate(input.shape, symbols), input.device));
  for (const TensorInfo& output : plan.outputs)
    outputs.push_back(allocate_tensor(output.dtype, evaluate(output.shape, symbols), output.device));
  // Made-up inputs may well be at fault, which concerns nobody.
  const std::shared_ptr<void> fault =
      backend_for(program.device).allocate_shared(program.device, sizeof(Fault));
  const Call call{symbols, inputs, outputs, static_cast<Fault*>(fault.get()), {}, false, true};
  ExecutionContext(program, weights).tune(call, [&](const Buffer& buffer) {
    return made_up(buffer.dtype, {buffer.elements.evaluate(symbols)}, buffer.device);
  });
  stage.dispatcher->rehearse(call);
}

}  // namespace roost
