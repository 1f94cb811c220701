#include "target/plugin.h"

#include "npu.h"

ROOST_BACKEND(npu::make_backend("npu"))
