#pragma once

#include <map>

#include "formats/onnx/model.h"
#include "roost/weights.h"

namespace roost::onnx {

/// Gives a model's tensors on the host. Those whose bytes are stored as they are in memory are not copied,
/// so they may lie at any address.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  /// Throws FormatError, or WeightError if the model holds no data for it.
  Tensor read(const StoredTensor& stored);
  /// Throws FormatError if a file that tensors came from has been written to since.
  void check_unchanged() const;
  /// For tensors that it has read, or any others. Those in a file's mapping give their pages back after use.
  WeightSources as_sources(const TensorMap& tensors) const;

 private:
  struct Payload;

  Tensor read_dense(const StoredTensor& stored);
  Tensor read_sparse(const StoredTensor& stored);
  /// As UInt8.
  Tensor read_external(const StoredTensor& stored, const std::map<std::string, std::string>& entries);
  std::filesystem::path locate(const std::string& location) const;

  std::shared_ptr<const Model> model_;
  /// Mapped once each, by location.
  std::map<std::string, std::pair<std::shared_ptr<const formats::File>, Tensor>> files_;
};

}  // namespace roost::onnx
