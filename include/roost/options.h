#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "roost/device.h"

namespace roost {

/// What products and attention compute in. Inputs and outputs always keep the model's types.
enum class Precision : uint8_t { Model, Float32, TensorFloat32, Float16, BFloat16 };

/// "fp32", "tf32", "fp16" or "bf16".
Precision parse_precision(std::string_view name);

class KernelSet;

struct CompileOptions {
  /// The default is CUDA if `arch` is set, else the CPU.
  std::optional<Device> device = std::nullopt;
  Precision precision = Precision::Model;
  /// Builds for hardware that need not be here, such as "sm_90". The engine can be inspected but not run.
  std::optional<std::string> arch = std::nullopt;
  /// CPU threads. Zero takes as many as the process may use.
  int threads = 0;
  /// Whether compiled kernels are kept on disk, and where. Empty means `roost` in the user's cache folder.
  bool cache = true;
  std::string cache_folder = {};

  /// Operators to run outside the device's back end, as Node::source names them.
  std::vector<std::string> fallback_ops = {};
  /// Where the operators run that the device does not take. The default is the CPU.
  std::optional<Device> fallback_device = std::nullopt;
  /// Makes any fallback an UnsupportedError, which lists every such operator and why.
  bool require_full_compilation = false;
  /// A ceiling in bytes on kernels' scratch memory, not an allocation.
  std::optional<int64_t> workspace_size = std::nullopt;

  /// Roost's own: how an engine file's kernels reach the back ends, and theirs the next file.
  std::shared_ptr<KernelSet> kernels = nullptr;
};

}  // namespace roost
