#include "runner.h"

#include <algorithm>

#include "core/fail.h"
#include "data.h"
#include "device_memory.h"
#include "runtime/dispatcher.h"
#include "shutdown.h"

namespace roost::python {
namespace {

const PyTorch* pytorch_among(std::span<const nb::object> inputs, std::span<const nb::object> outputs,
                             bool prefers_torch) {
  const PyTorch* torch = PyTorch::if_imported();
  if (!torch) return nullptr;
  const auto is_tensor = [&](const nb::object& object) {
    if (!object) return false;
    const bool is_sequence = PyList_CheckExact(object.ptr()) && PyList_GET_SIZE(object.ptr()) > 0;
    return torch->is_tensor(is_sequence ? PyList_GET_ITEM(object.ptr(), 0) : object.ptr());
  };
  const bool is_given = std::ranges::any_of(inputs, is_tensor) || std::ranges::any_of(outputs, is_tensor);
  return is_given || (inputs.empty() && prefers_torch && std::ranges::none_of(outputs, &nb::object::is_valid))
             ? torch
             : nullptr;
}

}  // namespace

Runner::Runner(Engine engine, const Graph& graph, bool prefers_torch)
    : engine_(std::move(engine)),
      prefers_torch_(prefers_torch),
      is_plain_(std::ranges::all_of(engine_.inputs(), is_plain) &&
                std::ranges::all_of(engine_.outputs(), is_plain)) {
  for (const TensorInfo& input : engine_.inputs()) {
    const auto updates_it = [&](const Output& output) { return output.updates == input.name; };
    input_access_.push_back(std::ranges::any_of(graph.outputs, updates_it) ? Access::Write : Access::Read);
  }
}

const Runner::TorchPlaces& Runner::torch_places(const PyTorch& torch) {
  if (!torch_places_) {
    TorchPlaces places{{}, torch.has_accelerator(engine_.device())};
    for (const TensorInfo& output : engine_.outputs())
      places.outputs.push_back(output.dtype == DType::String ? PyTorch::Place()
                                                             : torch.place(output.dtype, output.device));
    // Another thread may have got here while PyTorch let go of the interpreter's lock.
    if (!torch_places_) torch_places_ = std::move(places);
  }
  return *torch_places_;
}

Tensor Runner::borrow(const PyTorch* torch, nb::object& object, std::string_view name, Access access) const {
  if (!torch || !torch->is_tensor(object)) {
    Tensor array = borrow_array(object, name, access);
    if (!torch || array.device().is_host() || nb::isinstance<Memory>(object)) return array;
    // This has the array's library order its work before PyTorch's current stream.
    object = torch->from_dlpack(object);
  }
  Tensor tensor = torch->borrow(object, name, access);
  if (tensor.device() != engine_.device()) torch->wait_for(tensor.device());
  return tensor;
}

nb::object Runner::make_output(const PyTorch* torch, size_t index, const Extents& shape) {
  const TensorInfo& output = engine_.outputs()[index];
  return torch ? torch->new_tensor(torch_places(*torch).outputs[index], shape)
               : new_array(output.dtype, shape, output.name);
}

Tensor Runner::borrow_output(const PyTorch* torch, nb::object& object, size_t index,
                             const Extents& shape) const {
  const TensorInfo& output = engine_.outputs()[index];
  if (Memory* memory = nullptr; nb::try_cast(object, memory) && memory != nullptr && memory->is_pending)
    *memory = {allocate_tensor(output.dtype, shape, memory->tensor.device())};
  return borrow(torch, object, output.name, Access::Write);
}

void Runner::run_on_data(const PyTorch* torch, std::span<nb::object> inputs, std::span<nb::object> outputs,
                         std::optional<Stream> stream) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& output = engine_.outputs()[i];
    if (outputs[i] && !is_plain(output)) {
      fail<InputError>("output '{}' cannot be given memory: {}", output.name,
                       output.dtype == DType::String
                           ? "strings stay on the host, in an array that the engine makes"
                           : "it is a " + to_string(output.container));
    }
  }
  std::vector<Datum> data;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = engine_.inputs()[i];
    data.push_back(datum_of(
        inputs[i], input, [&](nb::object& one) { return borrow(torch, one, input.name, input_access_[i]); }));
  }
  {
    const nb::gil_scoped_release unlock;
    data = engine_.call(data, stream);
  }
  const Queue queue{engine_.device(), stream.value_or(Stream())};
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = object_of(data[i], [&](const Tensor& result) {
      nb::object output = outputs[i] ? outputs[i] : make_output(torch, i, result.shape());
      const Tensor memory = borrow_output(torch, output, i, result.shape());
      check_output(engine_.outputs()[i], result.shape(), memory);
      copy_tensor(memory, result, queue);
      return output;
    });
  }
  drain(queue.device, queue.stream);
}

void Runner::run(std::span<nb::object> inputs, std::span<nb::object> outputs) {
  const CallInFlight in_flight;
  const PyTorch* torch = pytorch_among(inputs, outputs, prefers_torch_);
  const bool is_queued = torch && torch_places(*torch).has_streams;
  // Other libraries hand their tensors over on the default stream, and expect finished results.
  const std::optional<Stream> stream = is_queued                    ? torch->current_stream(engine_.device())
                                       : engine_.device().is_host() ? std::optional<Stream>()
                                                                    : Stream();
  if (!is_plain_) return run_on_data(torch, inputs, outputs, stream);

  std::vector<Tensor> views;
  views.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    views.push_back(borrow(torch, inputs[i], engine_.inputs()[i].name, input_access_[i]));
  }

  const auto provide = [&](size_t index, const Extents& shape) {
    const nb::gil_scoped_acquire lock;
    const TensorInfo& output = engine_.outputs()[index];
    if (outputs[index]) return borrow_output(torch, outputs[index], index, shape);
    outputs[index] = make_output(torch, index, shape);
    return torch ? torch->view(outputs[index], output.name)
                 : borrow_array(outputs[index], output.name, Access::Write);
  };

  const nb::gil_scoped_release unlock;
  engine_.run(views, std::cref(provide), stream);
  if (stream && !is_queued) engine_.synchronize();
}

}  // namespace roost::python
