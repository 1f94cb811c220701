#pragma once

#include <string_view>

#include "formats/file.h"
#include "roost/checkpoint.h"

/// What torch_npu adds to a checkpoint. A format only says how the device held a tensor: the bytes in the
/// file are always plainly strided.
namespace roost::formats {

/// Starts the key, in a tensor's metadata, that ends in its format.
inline constexpr std::string_view npu_format_key = "npu_format_/";
/// What a tensor without a record of its format is loaded as.
inline constexpr std::string_view plain_npu_format = "ND";

/// For a tensor made by `_rebuild_npu_tensor`, whose last argument is `format`: True, an id or an enum.
void mark_as_npu(LazyTensor& tensor, const Saved* format, const File& file);

}  // namespace roost::formats
