#include <cstdlib>

#include "npu.h"
#include "target/plugin.h"

ROOST_BACKEND(npu::make_backend(std::getenv("KIND")))
