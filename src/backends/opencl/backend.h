#pragma once

#include <memory>

#include "target/backend.h"

namespace roost::opencl {

std::unique_ptr<Backend> make_backend();

}  // namespace roost::opencl
