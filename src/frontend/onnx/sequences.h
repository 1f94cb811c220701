#pragma once

#include "frontend/onnx/workspace.h"

namespace roost::onnx {

/// Int64 of rank 0.
Value sequence_length(Workspace& workspace, const Item& sequence);
/// A position may count from the end.
Value sequence_at(Workspace& workspace, const Item& sequence, Value position);
/// At the end if `position` is null.
Item sequence_insert(Workspace& workspace, const Item& sequence, Value tensor, Value position);

}  // namespace roost::onnx
