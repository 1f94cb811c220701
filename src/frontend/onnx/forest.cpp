#include "frontend/onnx/forest.h"

#include <algorithm>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/iteration.h"
#include "ir/operator_table.h"

namespace roost::onnx {
namespace {

using frontend::Term;

constexpr int64_t largest_weight_table = int64_t{1} << 28;

/// The most branches on any path.
int64_t depth_of(const Forest& forest) {
  std::vector<int64_t> parents(forest.nodes.size());
  const auto checked = [&](int64_t link) {
    if (link < 0 || link >= std::ssize(parents))
      fail<FormatError>("expected a link to one of the {} nodes, found {}", parents.size(), link);
    return link;
  };
  std::ranges::for_each(forest.roots, checked);
  for (const Forest::Node& node : forest.nodes) {
    if (node.is_leaf) continue;
    for (const int64_t child : {node.if_true, node.if_false}) ++parents[checked(child)];
  }
  std::vector<int64_t> order;
  for (int64_t id = 0; id < std::ssize(parents); ++id) {
    if (parents[id] == 0) order.push_back(id);
  }
  std::vector<int64_t> depths(parents.size());
  for (size_t done = 0; done < order.size(); ++done) {
    const Forest::Node& node = forest.nodes[order[done]];
    if (node.is_leaf) continue;
    for (const int64_t child : {node.if_true, node.if_false}) {
      depths[child] = std::max(depths[child], depths[order[done]] + 1);
      if (--parents[child] == 0) order.push_back(child);
    }
  }
  if (order.size() < parents.size()) fail<FormatError>("expected trees, found links that lead in a circle");
  return depths.empty() ? 0 : std::ranges::max(depths);
}

/// [nodes, targets], with the fold's identity where a node has no weight.
Tensor weight_table(const Forest& forest, ReduceOp fold, DType dtype) {
  const int64_t count = std::max<int64_t>(std::ssize(forest.nodes), 1);
  if (forest.targets < 1 || forest.targets > largest_weight_table / count)
    fail<FormatError>("n_targets: expected 1 to {}, found {}", largest_weight_table / count, forest.targets);
  std::vector<Scalar> table(count * forest.targets, identity(fold, dtype));
  for (int64_t id = 0; id < std::ssize(forest.nodes); ++id) {
    for (const auto& [target, weight] : forest.nodes[id].weights) {
      if (target < 0 || target >= forest.targets)
        fail<FormatError>("expected one of the {} targets, found {}", forest.targets, target);
      auto& entry = std::get<double>(table[id * forest.targets + target]);
      entry = fold == ReduceOp::Sum
                  ? entry + weight
                  : (fold == ReduceOp::Min ? std::min(entry, weight) : std::max(entry, weight));
    }
  }
  return Tensor::of(dtype, {count, forest.targets}, table);
}

}  // namespace

Term evaluate_forest(const Forest& forest, const Term& x, ReduceOp fold) {
  GraphBuilder& builder = x.builder();
  const int64_t depth = depth_of(forest);
  const auto column = [&](DType dtype, auto field) {
    std::vector<Scalar> values;
    values.reserve(forest.nodes.size());
    for (const Forest::Node& node : forest.nodes) values.emplace_back(node.*field);
    return builder.literal(Tensor::of(dtype, {std::ssize(values)}, values));
  };
  const Value is_leaf = column(DType::Bool, &Forest::Node::is_leaf);
  const Value features = column(DType::Int64, &Forest::Node::feature);
  const Value splits = column(x->dtype(), &Forest::Node::split);
  const Value tests = column(DType::Int64, &Forest::Node::test);
  const Value if_true = column(DType::Int64, &Forest::Node::if_true);
  const Value if_false = column(DType::Int64, &Forest::Node::if_false);

  const auto descend = [&](const Term& trip, const std::vector<Value>& state, frontend::Captures& capture) {
    const Term node = trip.with(state[0]);
    const auto read = [&](Value table) { return node.with(trip.builder().gather(capture(table), {node})); };
    const Term value = node.with(frontend::take_along(trip.builder(), capture(x), 1, read(features)));
    const Term split = read(splits);
    const Term outcome =
        where(value < split, node.like(Forest::Less),
              where(value == split, node.like(Forest::Equal),
                    where(value > split, node.like(Forest::Greater), node.like(Forest::Missing))));
    return frontend::Iterated{
        {where(read(is_leaf), node, where((read(tests) & outcome) != 0.0, read(if_true), read(if_false)))}};
  };
  const std::vector<Scalar> roots(forest.roots.begin(), forest.roots.end());
  const Value start = builder.broadcast(builder.literal(Tensor::of(DType::Int64, {std::ssize(roots)}, roots)),
                                        {x->size(0), std::ssize(roots)});
  const Value leaves = frontend::iterate(builder, depth, {start}, descend).state[0];
  const Value weights = builder.gather(builder.literal(weight_table(forest, fold, x->dtype())), {leaves});
  const Term folded = x.with(frontend::drop_axes(builder, builder.reduce(fold, weights, {1}), {1}));
  return where(folded == scalar_as<double>(identity(fold, x->dtype())), folded.like(0), folded);
}

}  // namespace roost::onnx
