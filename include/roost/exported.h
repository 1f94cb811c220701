#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "roost/graph.h"
#include "roost/options.h"
#include "roost/weights.h"

namespace roost {

class Engine;
namespace pt2 {
struct Model;
}

/// Narrows what an exported program declares of an input.
struct ExportedInput {
  /// One range for each axis.
  std::vector<SizeRange> sizes;
  /// For each axis, or for none. Axes with one name have one size; an empty name is none.
  std::vector<std::string> names = {};
  /// It is checked against the program's.
  std::optional<DType> dtype = std::nullopt;
};
/// By name. One that is left out keeps the ranges that the program declares.
using ExportedInputs = std::map<std::string, ExportedInput, std::less<>>;

/// A `.pt2` file from `torch.export.save`. Its weights stay in the file until it is compiled, and nothing in
/// it is executed.
class ExportedModel {
 public:
  static ExportedModel open(const std::filesystem::path& path);

  /// Throws UnsupportedError, which names them, if some operators need PyTorch.
  Graph graph(const ExportedInputs& inputs = {}) const;
  /// The state dict, as `refit` takes it.
  WeightSources weights() const;

  const pt2::Model& contents() const { return *contents_; }

 private:
  explicit ExportedModel(std::shared_ptr<const pt2::Model> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const pt2::Model> contents_;
};

/// `weights` replace the file's own. If the file has only fake ones, the engine waits for a refit.
Engine compile(const ExportedModel& model, const WeightSources& weights = {},
               const CompileOptions& options = {}, const ExportedInputs& inputs = {});

}  // namespace roost
