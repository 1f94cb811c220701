#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "roost/onnx.h"
#include "roost/weights.h"

/// How weights get into an engine and out of it again.
namespace roost {

/// The sources under the names of the graph's Weight nodes, from names as users have them: with a prefix,
/// tied, unused or fixed. Throws WeightError, which lists the missing, unknown and mis-shaped ones.
WeightSources match_weights(const Graph& graph, const WeightSources& given, const RefitOptions& options = {});

/// The same from a file, as Engine::refit reads it. The sources are lazy.
WeightSources match_weights(const Graph& graph, const std::filesystem::path& file,
                            const RefitOptions& options = {});

/// The same for a model that is not imported yet, under the names of its initializers and inputs.
TensorMap match_weights(const OnnxModel& model, const WeightSources& given);
TensorMap match_weights(const OnnxModel& model, const std::filesystem::path& file);

enum class MissingWeights : uint8_t { Refuse, Allow };

/// As `compile`, with `weights` under the names of the Weight nodes. Any float type may stand in for another.
/// Lazy sources are read a few at a time. An engine that lacks some refuses to run until a refit brings them.
/// An engine for hardware elsewhere may always lack some; it holds the others on the host.
Engine compile_with_sources(const Graph& graph, const WeightSources& weights, const CompileOptions& options,
                            MissingWeights missing = MissingWeights::Refuse);

/// One of the Weight nodes of the portable graph.
struct HeldWeight {
  std::string name;
  /// Of the canonical value: the float type that the engine holds it in, if that is narrower than the node's.
  DType dtype = DType::Float32;
  Extents shape;
  bool has_value = false;
  /// The canonical value, with any adapter merged in, as a new row-major tensor on a device.
  std::function<Tensor(const Device&)> read;
};

/// Calls `use` with every weight, in the order of their names. No refit takes place until it returns, and
/// calls go on meanwhile. The `read` functions last only that long. It must not be used within a call, which
/// a refit may be waiting for.
void with_weights(const Engine::State& state, const std::function<void(std::span<const HeldWeight>)>& use);

/// Compiles another graph of the same model, with an engine's device, options and present weights.
Engine compile_like(const Engine::State& state, const Graph& graph);

}  // namespace roost
