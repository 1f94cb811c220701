#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "roost/checkpoint.h"
#include "roost/tensor.h"

namespace roost {

/// A weight's new value: a tensor with any strides and alignment on any device, or a way to get one.
struct WeightSource {
  WeightSource() = default;
  /// One without memory behind it stands for a weight whose value is not known yet.
  WeightSource(Tensor ready)  // NOLINT(google-explicit-constructor)
      : dtype(ready.dtype()), shape(ready.shape()), tensor(std::move(ready)) {}
  /// `reader` is called when the value is needed, from any thread, and its result is dropped soon after.
  WeightSource(DType type, Extents extents, std::function<Tensor()> reader,
               std::function<void()> confirmer = nullptr)
      : dtype(type), shape(std::move(extents)), read(std::move(reader)), confirm(std::move(confirmer)) {}

  bool has_data() const {
    return read || tensor.data() != nullptr || (tensor.shape() == shape && tensor.element_count() == 0);
  }
  Tensor get() const { return read ? read() : tensor; }

  DType dtype = DType::Float32;
  Extents shape;
  Tensor tensor;
  std::function<Tensor()> read;
  /// For memory that others can change, such as a mapped file. It is called once the value has been copied,
  /// and throws if that copy cannot be trusted.
  std::function<void()> confirm;
  /// Why it cannot be used at all. That is an error only if its name is needed.
  std::string defect;
};

using WeightSources = std::map<std::string, WeightSource, std::less<>>;

/// They are read when they are needed.
WeightSources sources_of(const LazyTensorMap& tensors);

struct RefitOptions {
  /// False allows missing names, but never unknown ones.
  bool strict = true;
  /// Only the given names that start with it are used, without it. If none does, it is put before each.
  /// By default a prefix that all share is recognised, where there is only one way to read the names.
  std::optional<std::string> prefix = std::nullopt;
  /// The state dict to take from a checkpoint file that has several, as in Checkpoint::tensors.
  std::optional<std::string> key = std::nullopt;
};

/// The engine's names for its weights.
struct RefitResult {
  std::vector<std::string> updated;
  std::vector<std::string> unchanged;
};

/// A LoRA adapter in PEFT's format. An empty one stands for the base weights.
struct Adapter {
  /// Factors, such as "base_model.model.query.lora_A.weight", and whole tensors that replace the model's.
  WeightSources tensors;
  /// What the product of a module's factors is multiplied by: `lora_alpha` over the rank, as a rule. Null
  /// is 1.
  std::function<double(const std::string& module, int64_t rank)> scaling = nullptr;
  /// Whether a square weight is [inputs, outputs], where the graph does not show it.
  bool fan_in_fan_out = false;
};

/// From a folder with adapter_config.json, or from the file of tensors in one.
Adapter load_adapter(const std::filesystem::path& path);

}  // namespace roost
