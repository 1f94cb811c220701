#pragma once

#include "engine/adapter.h"
#include "engine/weight_names.h"

namespace roost {

/// What the adapter does to each weight, all but the bases. Throws WeightError if it does not fit the graph,
/// and UnsupportedError for a variant of LoRA that Roost lacks.
Adaptations read_adaptations(const Graph& graph, const WeightNames& names, const Adapter& adapter,
                             double scale);

}  // namespace roost
