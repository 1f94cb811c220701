#pragma once

#include <map>
#include <span>

#include "passes/weights/layout.h"
#include "roost/graph_builder.h"

namespace roost {

/// Tables that only gathers read and that a product holds packed as well, as a tied embedding is: for each,
/// the packed node. `layouts` is by node id, and so is `is_stored`.
std::map<Value, Value> find_packed_tables(const Graph& graph, std::span<const Layout> layouts,
                                          const std::vector<bool>& is_stored);

/// The table of `rows` rows, as a view of its packed form.
Value unpack_table(GraphBuilder& builder, Value packed, const Size& rows);

}  // namespace roost
