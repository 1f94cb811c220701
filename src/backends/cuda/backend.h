#pragma once

#include <memory>

#include "target/backend.h"

namespace roost::cuda {

std::unique_ptr<Backend> make_backend();

}  // namespace roost::cuda
