#pragma once

#include <string>

#include "roost/operators.h"

namespace roost {

/// The operator's name and attributes, such as "slice(axis=1, start=0, length=4, step=1)".
std::string to_string(const Operator& op);
std::string to_string(const Scalar& value);

}  // namespace roost
