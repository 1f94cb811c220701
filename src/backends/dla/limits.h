#pragma once

#include <memory>

#include "target/backend.h"

namespace roost::dla {

/// Knows what NVIDIA publishes of the DLA's limits, for dry runs. It runs nothing.
std::unique_ptr<Backend> make_placeholder();

}  // namespace roost::dla
