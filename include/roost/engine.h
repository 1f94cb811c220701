#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "roost/graph.h"
#include "roost/options.h"
#include "roost/report.h"
#include "roost/tensor.h"
#include "roost/weights.h"

namespace roost {

/// All that decides the values of an engine's random operators.
struct RandomState {
  uint64_t seed = 0;
  /// How often the engine has drawn since it was seeded.
  uint64_t draws = 0;
  bool operator==(const RandomState&) const = default;
};

/// A compiled model. Copies share one engine, which any number of threads may call at once.
class Engine {
 public:
  struct State;
  explicit Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

  State& state() const { return *state_; }

  const Device& device() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::vector<TensorInfo>& weights() const;
  Report report() const;

  /// Runs on `inputs`, in the order of `inputs()`, with any strides and on any device.
  ///
  /// With a stream of the engine's device the call is queued there, and memory on that device must stay
  /// valid until the stream has done it. Without one, or if a tensor is on another device, the call waits.
  /// So does one with control flow, or with sizes that depend on data.
  void run(std::span<const Tensor> inputs, const OutputProvider& provide_output,
           std::optional<Stream> stream = std::nullopt) const;
  /// The same by name. Outputs that are not supplied are allocated. Returns all of them.
  TensorMap run(const TensorMap& inputs, TensorMap outputs = {},
                std::optional<Stream> stream = std::nullopt) const;

  /// For any engine, those that take or give strings, sequences or optionals included. The results are new,
  /// on the devices in `outputs()`. It always waits.
  std::vector<Datum> call(std::span<const Datum> inputs, std::optional<Stream> stream = std::nullopt) const;

  /// Waits for this thread's calls and throws any fault that they met on the device.
  void synchronize() const;

  /// Replaces weights, all or none, and compiles nothing. Calls in flight end on the old weights, and later
  /// ones see the new. The tensors must be ready to be read, and the engine keeps no reference to them.
  RefitResult refit(const WeightSources& weights, const RefitOptions& options = {}) const;
  RefitResult refit(const std::same_as<TensorMap> auto& weights, const RefitOptions& options = {}) const {
    return refit(WeightSources(weights.begin(), weights.end()), options);
  }
  /// From a checkpoint, or from an ONNX file with the same graph.
  RefitResult refit(const std::filesystem::path& file, const RefitOptions& options = {}) const;
  /// Merges the adapter into the base weights, in place of any earlier one, and publishes that as a refit
  /// does. Later refits change the base weights.
  void set_adapter(const Adapter& adapter, double scale = 1.0) const;

  /// Whether it has compiled a random operator for a device that is here.
  bool is_random() const;
  /// Restoring a state replays the calls that followed it. A new engine has a seed that the system picks.
  RandomState random_state() const;
  void set_random_state(const RandomState& state) const;
  void seed(uint64_t seed) const { set_random_state({seed, 0}); }

  /// Writes a file for `load`, with or without the weights. If that fails, or the process dies meanwhile, the
  /// path stays as it was.
  void save(const std::filesystem::path& path, bool weights = true) const;
  /// What it needs at run time beside Roost and the device's driver, such as "cublasLt", "pytorch", or
  /// "mylib" for the operator "mylib.swish".
  std::vector<std::string> libraries() const;

 private:
  std::shared_ptr<State> state_;
};

/// `weights` has a tensor for each Weight node, with any strides, on any device, ready to be read.
/// The engine keeps no reference to them.
Engine compile(const Graph& graph, const TensorMap& weights, const CompileOptions& options = {});

/// What `compile` would make of the graph. It needs no weights and builds nothing, so `arena_bytes` leaves
/// out the kernels' scratch memory, and `kernel_count` any kernel that a back end would add.
Report dry_run(const Graph& graph, const CompileOptions& options = {});

}  // namespace roost
