#pragma once

#include "roost/options.h"

namespace roost {

/// The inverse of parse_precision. Empty for the model's own.
std::string to_string(Precision precision);

}  // namespace roost
