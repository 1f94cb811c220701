#pragma once

#include <deque>
#include <memory>

#include "formats/file.h"
#include "roost/checkpoint.h"

namespace roost::formats {

/// Whether the file begins as `torch.save` began them before it wrote zip archives.
bool is_legacy_checkpoint(const File& file);

/// These add the saved values to `values` and return the outermost. Tensors have no `device` yet.
const Saved& read_legacy_checkpoint(const std::shared_ptr<const File>& file, std::deque<Saved>& values);
const Saved& read_zip_checkpoint(const std::shared_ptr<const File>& file, std::deque<Saved>& values);

}  // namespace roost::formats
