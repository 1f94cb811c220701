#include "passes/weights/tables.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "target/mover.h"

namespace roost {
namespace {

bool is_same(const Region& first, const Region& second) {
  return first.to == second.to && first.from == second.from &&
         std::ranges::equal(first.axes, second.axes, [](const CopyAxis& one, const CopyAxis& other) {
           return one.extent == other.extent && one.to_stride == other.to_stride &&
                  one.from_stride == other.from_stride;
         });
}

/// Whether `packed` [panels, depth, width] has the rows of `table` as its columns.
bool holds(Value packed, const Layout& layout, Value table, const Part& whole) {
  if (table->rank() != 2 || table->size(1) != packed->size(1) || table->type.device != packed->type.device ||
      table->dtype() != packed->dtype())
    return false;
  const int64_t rows = table->size(0).constant();
  const int64_t depth = table->size(1).constant();
  const int64_t width = packed->size(2).constant();
  const auto has_panels = [&](int64_t first, int64_t count, int64_t columns) {
    const int64_t panel = depth * width;
    const Region expected{first * panel, first * panel,
                          in_storage_order({{count, panel, panel}, {depth, width, 1}, {columns, 1, depth}})};
    return count * columns == 0 || std::ranges::any_of(layout, [&](const Part& part) {
             return part.source == whole.source && part.dtype == whole.dtype &&
                    is_same(part.region, expected);
           });
  };
  return has_panels(0, rows / width, width) && has_panels(rows / width, 1, rows % width);
}

}  // namespace

std::map<Value, Value> find_packed_tables(const Graph& graph, std::span<const Layout> layouts,
                                          const std::vector<bool>& is_stored) {
  std::map<Value, Value> packed_by_source;
  for (const auto& node : graph.nodes) {
    const auto* product = node->as<op::MatMul>();
    if (product == nullptr || !product->panels || product->panels->width == 1 ||
        !is_stored[node->inputs[1]->id])
      continue;
    for (const Part& part : layouts[node->inputs[1]->id])
      packed_by_source.emplace(part.source, node->inputs[1]);
  }
  const Uses uses(graph);
  std::map<Value, Value> tables;
  for (const auto& gather : graph.nodes) {
    if (!gather->is<op::Gather>() || gather->inputs.size() != 2) continue;
    const Value table = gather->inputs[0];
    const Layout& layout = layouts[table->id];
    if (!is_stored[table->id] || layout.size() != 1 || uses.is_output(table)) continue;
    const auto packed = packed_by_source.find(layout[0].source);
    if (packed == packed_by_source.end() || !is_same(layout[0].region, own_layout(*table)[0].region))
      continue;
    // Readers that are stored themselves, such as the packed form, do not read the table in a call.
    const auto reads_in_call = [&](Value reader) {
      return !reader->is<op::Gather>() && layouts[reader->id].empty();
    };
    if (std::ranges::none_of(uses.readers(table), reads_in_call) &&
        holds(packed->second, layouts[packed->second->id], table, layout[0]))
      tables.emplace(table, packed->second);
  }
  return tables;
}

Value unpack_table(GraphBuilder& builder, Value packed, const Size& rows) {
  const Shape padded{packed->size(0) * packed->size(2), packed->size(1)};
  return builder.slice(builder.reshape(builder.swap_axes(packed, 1, 2), padded), 0, 0, rows);
}

}  // namespace roost
