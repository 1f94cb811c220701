#pragma once

#include <memory>

#include "target/backend.h"

namespace roost::cpu {

std::unique_ptr<Backend> make_backend();

}  // namespace roost::cpu
