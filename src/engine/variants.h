#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "formats/onnx/model.h"
#include "roost/onnx.h"

namespace roost {

/// Engines for the calls of an ONNX model that one graph cannot serve: where an input decides a rank or an
/// axis, or where sizes break what the general graph assumes. Each is compiled at the first call that needs
/// it.
class Variants {
 public:
  /// `model` has no weights. `inputs` are the engine's. If the engine `is_general` it is tried first;
  /// otherwise it only holds the weights.
  Variants(std::string model, const std::vector<TensorInfo>& inputs, bool is_general);

  bool is_general() const { return is_general_; }
  std::string_view model() const { return model_->bytes; }

  /// Calls `use` with an engine for these inputs, whose weights are those of `parent`.
  void run(const Engine::State& parent, std::span<const Datum> inputs,
           const std::function<void(const Engine&)>& use);
  /// The one that was used last.
  std::optional<Engine> latest();
  int64_t compiled_count() const { return compiled_count_; }
  /// For when the weights have changed.
  void clear();

 private:
  struct Variant {
    std::string pattern;
    /// The inputs whose values it was compiled for, and those values.
    std::vector<std::pair<size_t, Tensor>> guards;
    /// Absent if the pattern alone is not enough to compile for.
    std::optional<Engine> engine;
  };

  std::optional<Engine> find_or_build(const Engine::State& parent, std::span<const Datum> inputs, bool exact);
  Variant build(const Engine::State& parent, std::span<const Datum> inputs, bool exact) const;

  std::shared_ptr<const onnx::Model> model_;
  OnnxInputs inputs_;
  bool is_general_;
  std::atomic<int64_t> compiled_count_ = 0;
  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<Variant> variants_;
};

/// What an engine file needs beside the graph to make variants again, as attachments. Most engines need none.
std::map<std::string, std::string> save_variants(const Engine::State& state);
/// The engine that `build` makes of a file's graph, with the variants that the file's attachments allow.
Engine restore_variants(const std::map<std::string, std::string>& attachments, const CompileOptions& options,
                        const std::function<Engine(const CompileOptions&)>& build);

}  // namespace roost
