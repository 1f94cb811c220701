#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "formats/file.h"
#include "roost/checkpoint.h"

namespace roost::formats {

/// What `torch.export.save` wrote, but for its sample inputs. Tensors that it pickled are left out.
struct Pt2 {
  std::shared_ptr<const File> file;
  /// The exported program, as JSON.
  std::string program;
  /// The state dict.
  LazyTensorMap weights;
  /// Other tensors, non-persistent buffers among them.
  LazyTensorMap constants;
};

/// Whether the file is a zip archive that holds an exported program.
bool is_pt2(const std::filesystem::path& path);
Pt2 read_pt2(const std::filesystem::path& path);

/// From its number in PyTorch's schema.
DType pt2_dtype(const nlohmann::json& number);
/// Such as "cuda:1".
std::string pt2_device(const nlohmann::json& device);

}  // namespace roost::formats
