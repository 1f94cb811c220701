#pragma once

#include "frontend/onnx/call.h"

namespace roost::onnx {

/// DequantizePacked, for the GGUF formats that arithmetic alone decodes.
Value dequantize_blocks(Call& call);

}  // namespace roost::onnx
