#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pytorch.h"
#include "roost/engine.h"

namespace roost::python {

/// Runs an engine on Python's tensors.
class Runner {
 public:
  /// `prefers_torch` decides what a call with no tensors at all gives.
  Runner(Engine engine, const Graph& graph, bool prefers_torch = true);

  const Engine& engine() const { return engine_; }
  bool prefers_torch() const { return prefers_torch_; }

  /// Both are in the engine's order. Outputs that are null are made: by PyTorch if any tensor is PyTorch's,
  /// else by NumPy.
  void run(std::span<nb::object> inputs, std::span<nb::object> outputs);

 private:
  /// What a call with PyTorch's tensors needs, looked up at the first one.
  struct TorchPlaces {
    std::vector<PyTorch::Place> outputs;
    bool has_streams;
  };

  const TorchPlaces& torch_places(const PyTorch& torch);
  Tensor borrow_output(const PyTorch* torch, nb::object& object, size_t index, const Extents& shape) const;
  nb::object make_output(const PyTorch* torch, size_t index, const Extents& shape);
  void run_on_data(const PyTorch* torch, std::span<nb::object> inputs, std::span<nb::object> outputs,
                   std::optional<Stream> stream);
  Tensor borrow(const PyTorch* torch, nb::object& object, std::string_view name, Access access) const;

  Engine engine_;
  std::vector<Access> input_access_;
  bool prefers_torch_;
  /// Only tensors of numbers go in and out.
  bool is_plain_;
  std::optional<TorchPlaces> torch_places_;
};

}  // namespace roost::python
