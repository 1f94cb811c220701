#include "passes/guard_indices.h"

#include <limits>
#include <numeric>

#include "ir/rewrite.h"

namespace roost {
namespace {

/// Replaces `positions` with ones that are in range. Returns where they were so already.
Value guard(GraphBuilder& builder, Value& positions, const op::CallIndex& index) {
  const Value extent = builder.size_value(index.extent);
  Value wide = builder.cast(positions, DType::Int64);
  if (index.from_end) {
    wide = builder.map(MapOp::Where, {builder.map(MapOp::Lt, wide, int64_t{0}),
                                      builder.map(MapOp::Add, {wide, extent}), wide});
  }
  positions = builder.cast(builder.gather(builder.iota({index.extent}, 0), {wide}), positions->dtype());
  const Value zero = builder.constant(int64_t{0}, DType::Int64);
  return builder.map(MapOp::And,
                     {builder.map(MapOp::Le, {zero, wide}), builder.map(MapOp::Lt, {wide, extent})});
}

/// In a shape that broadcasts to the call's results.
Value validity(GraphBuilder& builder, Value in_range, const op::CallIndex& index) {
  if (index.picks_rows) {
    Shape rows = in_range->shape();
    rows.emplace_back(1);
    return builder.reshape(in_range, rows);
  }
  std::vector<int> axes(in_range->rank());
  std::iota(axes.begin(), axes.end(), 0);
  return builder.reshape(builder.reduce(ReduceOp::Min, in_range, axes), {});
}

}  // namespace

Graph guard_indices(const Graph& graph, const std::function<bool(const Node&)>& needs_guard) {
  std::vector<Value> valid(graph.nodes.size());
  return rewrite(graph, [&](GraphBuilder& builder, const Node& node, std::vector<Value> inputs) -> Value {
    const auto label_as_check = [&] { builder.set_source("index check of " + node.source); };
    if (node.is<op::Result>() && is_float(node.dtype()) && valid[node.inputs[0]->id] != nullptr) {
      const Value result = builder.add(node.op, inputs);
      label_as_check();
      const Value poison = builder.constant(std::numeric_limits<double>::quiet_NaN(), node.dtype());
      return builder.map(MapOp::Where, {valid[node.inputs[0]->id], result, poison});
    }
    const auto* call = node.as<op::Call>();
    if (call == nullptr || call->indices.empty() || !needs_guard(node)) return nullptr;
    label_as_check();
    Value& all_valid = valid[node.id];
    for (const op::CallIndex& index : call->indices) {
      const Value one = validity(builder, guard(builder, inputs[index.operand], index), index);
      all_valid = all_valid == nullptr ? one : builder.map(MapOp::And, {all_valid, one});
    }
    builder.set_source(node.source);
    return builder.add(node.op, std::move(inputs));
  });
}

}  // namespace roost
