#include "passes/lower_ordering.h"

#include "ir/rewrite.h"

namespace roost {
namespace {

Value widen(GraphBuilder& builder, Value x) {
  return builder.cast(x, is_float(x->dtype()) ? arithmetic_type(x->dtype()) : DType::Int64);
}

Value flatten_scatter(GraphBuilder& builder, const op::Scatter& scatter, const std::vector<Value>& inputs) {
  const Value data = inputs[0];
  if (element_count(inputs[1]->shape()) == 0) return data;
  const std::vector<Value> indices(inputs.begin() + 2, inputs.end());
  const Shape places(data->shape().begin(), data->shape().begin() + std::ssize(indices));
  const Size columns = element_count(std::span(data->shape()).subspan(indices.size()));
  const Size count = element_count(indices[0]->shape());

  // Looking each place up makes a stray index a fault. It then reads as 0, and so ends up as no place at all.
  const Value numbered = builder.gather(builder.add(op::Iota{places, 1, dense_strides(places)}), indices);
  const Value targets = builder.reshape(builder.map(MapOp::Sub, numbered, int64_t{1}), {count});
  const auto as_rows = [&](Value x, const Size& rows) {
    return builder.reshape(scatter.fold ? widen(builder, x) : x, {rows, columns});
  };
  const Value result =
      builder.add(scatter, {as_rows(data, element_count(places)), as_rows(inputs[1], count), targets});
  return builder.cast(builder.reshape(result, data->shape()), data->dtype());
}

}  // namespace

Graph lower_ordering(const Graph& graph) {
  return rewrite(
      graph, [](GraphBuilder& builder, const Node& node, const std::vector<Value>& inputs) -> Value {
        if (node.is<op::Sort>()) return builder.add(node.op, {widen(builder, inputs[0])});
        return node.is<op::Scatter>() ? flatten_scatter(builder, *node.as<op::Scatter>(), inputs) : nullptr;
      });
}

}  // namespace roost
