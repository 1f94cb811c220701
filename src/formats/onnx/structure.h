#pragma once

#include <string>

#include "formats/onnx/model.h"

namespace roost::onnx {

/// A fingerprint that models share if they differ only in their initializers' values, their metadata and
/// the names of nodes and of the values between them.
std::string structure_of(const Model& model);

}  // namespace roost::onnx
