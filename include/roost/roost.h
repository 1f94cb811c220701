#pragma once

#include "roost/engine.h"
#include "roost/error.h"
#include "roost/graph_builder.h"
