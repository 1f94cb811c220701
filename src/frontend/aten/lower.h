#pragma once

#include <map>
#include <string>
#include <string_view>

#include "frontend/aten/program.h"
#include "roost/graph.h"

namespace roost::aten {

/// By symbol label.
using Ranges = std::map<std::string, SizeRange, std::less<>>;

bool has_lowering(std::string_view target);

/// The part of each symbol's range that the trace speaks for. Outside it the model may fail or take
/// another path.
Ranges traced_ranges(const Program& program);

/// Whether two traces of one model give the very same nodes while their symbols stay inside `ranges`.
bool lower_alike(const Program& first, const Program& second, const Ranges& ranges);

/// The caller vouches for whatever part of the ranges lies outside `traced_ranges`; the trace's other
/// assumptions are checked on each call. An UnsupportedError lists every operator that neither Roost nor
/// PyTorch can run in an engine.
Graph lower(const Program& program);

}  // namespace roost::aten
