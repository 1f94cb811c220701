#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "roost/engine.h"
#include "roost/weights.h"

namespace roost {

struct LoadOptions {
  /// The default is the recorded device if it is present and of the recorded architecture, else another of
  /// its kind. Any device will do: the engine is specialised again if the saved kernels do not fit.
  std::optional<Device> device = std::nullopt;
  /// These replace or supply weights. If there are any, none may be missing afterwards.
  WeightSources weights = {};
  /// The same from a file that Engine::refit would read. `weights` take precedence.
  std::filesystem::path weights_file = {};
  /// False leaves the file's machine code unread, and compiles and tunes for this machine.
  bool kernels = true;

  /// These are as in CompileOptions. Zero threads and no fallback device keep what was saved.
  std::optional<std::string> arch = std::nullopt;
  int threads = 0;
  bool cache = true;
  std::string cache_folder = {};
  std::optional<Device> fallback_device = std::nullopt;

  /// Hears of an engine that lands, unasked, on another device than the recorded one. The default prints to
  /// the standard error stream.
  std::function<void(const std::string&)> warn = nullptr;
};

/// Opens what Engine::save wrote, in this release or an earlier one. The engine keeps no tie to the file.
/// Throws FormatError for a file that is truncated, corrupt or newer.
Engine load(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace roost
