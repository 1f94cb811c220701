#pragma once

#include <memory>

#include "target/backend.h"

namespace roost::cpu {

std::unique_ptr<Executable> make_executable(const Segment& segment, int threads);

}  // namespace roost::cpu
