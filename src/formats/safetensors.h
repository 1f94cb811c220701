#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "formats/file.h"
#include "roost/checkpoint.h"

namespace roost::formats {

struct Safetensors {
  Checkpoint::Metadata metadata;
  /// Each is row-major, on the host, and the whole of its own storage.
  LazyTensorMap tensors;
  /// Where the header ends.
  int64_t data_offset = 0;
};

/// Whether the file begins as a safetensors file does.
bool is_safetensors(const File& file);

/// Reads the header alone, and checks that its tensors cover the rest of the file exactly.
Safetensors read_safetensors(const std::shared_ptr<const File>& file);

/// The format's name for a type, such as "BF16", if it has one. "F4" counts single values in its last axis,
/// so that axis is twice as long in a file as in a tensor of Float4E2M1Pair.
std::optional<std::string_view> safetensors_name(DType dtype);

}  // namespace roost::formats
