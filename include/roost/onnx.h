#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "roost/engine.h"

namespace roost {

namespace onnx {
struct Model;
}

/// An ONNX model that has been parsed. Its weights stay where they are until it is compiled.
class OnnxModel {
 public:
  /// Keeps the file mapped, so let the model go once it is compiled. Both throw FormatError.
  static OnnxModel open(const std::filesystem::path& path);
  /// Borrows `bytes`, and holds `owner`. External data is read only if `folder` says from where.
  static OnnxModel parse(std::string_view bytes, std::shared_ptr<void> owner = nullptr,
                         const std::optional<std::filesystem::path>& folder = std::nullopt);

  /// On the host and by name, as `refit` takes them. They may share the model's memory and files.
  TensorMap initializers() const;

  const std::shared_ptr<const onnx::Model>& contents() const { return contents_; }

 private:
  explicit OnnxModel(std::shared_ptr<const onnx::Model> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const onnx::Model> contents_;
};

/// Says more of an input than the model does.
struct OnnxInput {
  /// One range for each axis. Without them the model's own sizes stand.
  std::optional<std::vector<SizeRange>> sizes = std::nullopt;
  /// For each axis, or for none. Axes with one name have one size; an empty name means the model's own.
  std::vector<std::string> names = {};
  /// It is checked against the model's.
  std::optional<DType> dtype = std::nullopt;
};
/// By name. To name an initializer that the model lists among its inputs makes it one of the engine's.
using OnnxInputs = std::map<std::string, OnnxInput, std::less<>>;

/// `weights` replace initializers or supply those that have no data, and turn inputs into weights. They may
/// be on any device, and the engine keeps no reference to them or to the model.
Engine compile(const OnnxModel& model, const TensorMap& weights = {}, const CompileOptions& options = {},
               const OnnxInputs& inputs = {});
Report dry_run(const OnnxModel& model, const TensorMap& weights = {}, const CompileOptions& options = {},
               const OnnxInputs& inputs = {});

}  // namespace roost
