#pragma once

#include "roost/checkpoint.h"
#include "roost/custom.h"
#include "roost/engine.h"
#include "roost/engine_file.h"
#include "roost/error.h"
#include "roost/exported.h"
#include "roost/graph_builder.h"
#include "roost/onnx.h"
