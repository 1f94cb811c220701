#pragma once

#include <filesystem>

#include "engine/weight_names.h"
#include "formats/onnx/tensors.h"

namespace roost {

/// The tensors of a checkpoint's state dict, or the initializers of an ONNX file, under the file's names and
/// not read yet. Without `options.key` it takes the state dict whose names fit, and refuses if several do.
WeightSources weights_in_file(const Graph& graph, const WeightNames& names, const std::filesystem::path& file,
                              const RefitOptions& options);

/// Lets a refit tell whether an ONNX file has the graph that `graph` was made from.
void note_structure(Graph& graph, const onnx::Model& model);

}  // namespace roost
