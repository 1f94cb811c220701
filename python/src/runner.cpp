#include "runner.h"

#include <algorithm>

#include "shutdown.h"

namespace roost::python {
namespace {

const PyTorch* pytorch_among(std::span<const nb::object> inputs, std::span<const nb::object> outputs) {
  const PyTorch* torch = PyTorch::if_imported();
  if (!torch) return nullptr;
  const auto is_tensor = [&](const nb::object& object) { return object && torch->is_tensor(object); };
  const bool is_given = std::ranges::any_of(inputs, is_tensor) || std::ranges::any_of(outputs, is_tensor);
  return is_given || (inputs.empty() && std::ranges::none_of(outputs, &nb::object::is_valid)) ? torch
                                                                                              : nullptr;
}

}  // namespace

Runner::Runner(Engine engine, const Graph& graph) : engine_(std::move(engine)) {
  for (const TensorInfo& input : engine_.inputs()) {
    const auto updates_it = [&](const Output& output) { return output.updates == input.name; };
    input_access_.push_back(std::ranges::any_of(graph.outputs, updates_it) ? Access::Write : Access::Read);
  }
}

const Runner::TorchPlaces& Runner::torch_places(const PyTorch& torch) {
  if (!torch_places_) {
    TorchPlaces places{{}, torch.has_accelerator(engine_.device())};
    for (const TensorInfo& output : engine_.outputs())
      places.outputs.push_back(torch.place(output.dtype, output.device));
    // Another thread may have got here while PyTorch let go of the interpreter's lock.
    if (!torch_places_) torch_places_ = std::move(places);
  }
  return *torch_places_;
}

Tensor Runner::borrow(const PyTorch* torch, nb::object& object, std::string_view name, Access access) const {
  if (!torch || !torch->is_tensor(object)) {
    Tensor array = borrow_array(object, name, access);
    if (!torch || array.device().is_host()) return array;
    // This has the array's library order its work before PyTorch's current stream.
    object = torch->from_dlpack(object);
  }
  Tensor tensor = torch->borrow(object, name, access);
  if (tensor.device() != engine_.device()) torch->wait_for(tensor.device());
  return tensor;
}

void Runner::run(std::span<nb::object> inputs, std::span<nb::object> outputs) {
  const CallInFlight in_flight;
  const PyTorch* torch = pytorch_among(inputs, outputs);
  const TorchPlaces* places = torch ? &torch_places(*torch) : nullptr;

  std::vector<Tensor> views;
  views.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    views.push_back(borrow(torch, inputs[i], engine_.inputs()[i].name, input_access_[i]));
  }

  const auto provide = [&](size_t index, const Extents& shape) {
    const nb::gil_scoped_acquire lock;
    const TensorInfo& output = engine_.outputs()[index];
    if (outputs[index]) return borrow(torch, outputs[index], output.name, Access::Write);
    outputs[index] = torch ? torch->new_tensor(places->outputs[index], shape)
                           : new_array(output.dtype, shape, output.name);
    return torch ? torch->view(outputs[index], output.name)
                 : borrow_array(outputs[index], output.name, Access::Write);
  };

  const bool is_queued = places && places->has_streams;
  // Other libraries hand their tensors over on the default stream, and expect finished results.
  const std::optional<Stream> stream = is_queued                    ? torch->current_stream(engine_.device())
                                       : engine_.device().is_host() ? std::optional<Stream>()
                                                                    : Stream();
  const nb::gil_scoped_release unlock;
  engine_.run(views, std::cref(provide), stream);
  if (stream && !is_queued) engine_.synchronize();
}

}  // namespace roost::python
