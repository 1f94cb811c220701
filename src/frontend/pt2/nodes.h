#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "frontend/aten/program.h"

namespace roost::pt2 {

/// A serialised graph as a flat list of operations. Its parameters and values keep their names.
aten::Body read_graph(const nlohmann::json& graph);

/// A value of a graph's inputs or outputs, or a constant input.
aten::Argument read_argument(const nlohmann::json& argument);

aten::TracedTensor read_tensor(const nlohmann::json& graph, const std::string& name);

}  // namespace roost::pt2
