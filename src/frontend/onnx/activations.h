#pragma once

#include <span>
#include <string_view>

#include "frontend/term.h"

namespace roost::onnx {

/// The activation operator `name`, as other operators name it, with its float attributes in the order of its
/// definition. Those left off take their defaults. Throws UnsupportedError for an unknown name.
frontend::Term activate(const frontend::Term& x, std::string_view name,
                        std::span<const double> parameters = {});

}  // namespace roost::onnx
