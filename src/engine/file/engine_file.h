#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include <string>

#include "core/kernel_set.h"
#include "engine/file/record.h"

#include "formats/sealed_file.h"
#include "roost/engine_file.h"

// The parts of an engine file, which docs/engine-files.md describes.
namespace roost {

/// Bytes that a front end saves with an engine, such as "python" for how it is called and what it returns.
using Attachments = std::map<std::string, std::string>;

/// `attachments` replace those that the engine was loaded with. It holds one weight in memory at a time.
void write_engine(const Engine& engine, bool with_values, Attachments attachments, const formats::Sink& sink);

/// An open engine file. It has read and checked all but the weights and the kernels.
class EngineFile {
 public:
  explicit EngineFile(const std::filesystem::path& path);

  const std::string& name() const { return file_->file().name(); }
  const EngineRecord& record() const { return record_; }
  const Attachments& attachments() const { return attachments_; }
  const Graph& graph() const { return graph_; }

  /// The saved value of a weight, to be read when it is needed, or nothing if it was stripped. A float may
  /// have been saved as another float.
  std::optional<WeightSource> weight(const std::string& name, DType dtype, const Extents& shape) const;

  /// How to compile it here: the device, the saved options and the saved kernels. It may warn.
  CompileOptions options_for(const LoadOptions& asked) const;
  Engine load(const LoadOptions& asked) const;

 private:
  /// The entries in a folder, by the rest of their names.
  std::map<std::string, std::string> read_all(std::string_view folder) const;

  std::shared_ptr<const formats::SealedFile> file_;
  EngineRecord record_;
  Graph graph_;
  Attachments attachments_;
};

}  // namespace roost
