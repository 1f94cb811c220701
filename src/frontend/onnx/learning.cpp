// The numeric operators of ai.onnx.ml.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/text.h"
#include "frontend/indexing.h"
#include "frontend/onnx/forest.h"
#include "frontend/onnx/table.h"
#include "frontend/special.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// In the order of the numbers that the newest operators use for them.
constexpr std::array<std::string_view, 5> transforms{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
constexpr std::array<std::string_view, 4> aggregates{"AVERAGE", "SUM", "MIN", "MAX"};
constexpr std::array<std::string_view, 7> modes{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                                "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
constexpr int64_t member_mode = 6;

int64_t number_of(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail<FormatError>("expected one of {}, found '{}'", join(names, ", "), name);
  return found - names.begin();
}

template <class T>
const T& entry(const std::vector<T>& list, int64_t index, std::string_view name) {
  if (index < 0 || index >= std::ssize(list))
    fail<FormatError>("{} has {} entries, but entry {} is needed", name, list.size(), index);
  return list[index];
}

/// A vector of `like`'s dtype.
template <class T>
Term listed(const Term& like, const std::vector<T>& numbers) {
  const std::vector<Scalar> values(numbers.begin(), numbers.end());
  return like.with(like.builder().literal(Tensor::of(like->dtype(), {std::ssize(values)}, values)));
}

/// From the attribute of that name, whether it is a list or a tensor, or from its "_as_tensor" twin.
std::vector<double> numbers_in(Call& call, const std::string& name, bool is_tensor = false) {
  if (!is_tensor && call.has(name + "_as_tensor")) return numbers_in(call, name + "_as_tensor", true);
  if (!is_tensor || !call.has(name)) return call.reals(name);
  const Tensor tensor = call.data(name);
  std::vector<double> numbers(tensor.element_count());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = scalar_as<double>(tensor.at(i));
  return numbers;
}

/// The first input as a matrix of floats, in which a vector is one row.
Term samples(Call& call) {
  const Term x = call.tensor(0);
  if (x->rank() != 1 && x->rank() != 2)
    fail<FormatError>("expected rank 1 or 2, found {}", to_string(x->shape()));
  return x.with(x->rank() == 1 ? unsqueeze(call.builder, x, 0) : Value(x))
      .to(x->dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
}

Term transformed(const Term& scores, int64_t transform) {
  GraphBuilder& builder = scores.builder();
  switch (transform) {
    case 0: return scores;
    case 1: return scores.with(builder.softmax(scores, 1));
    case 2: return scores.map(MapOp::Sigmoid);
    case 3: {
      const Term shifted = scores - scores.with(builder.reduce(ReduceOp::Max, scores, {1}));
      const Term weights = where(scores.map(MapOp::Abs) > 1e-7, shifted.map(MapOp::Exp), scores.like(0));
      return weights / scores.with(builder.reduce(ReduceOp::Sum, weights, {1}));
    }
    case 4: return normal_quantile(scores);
    default: fail<FormatError>("post_transform: expected 0 to 4, found {}", transform);
  }
}

Value array_feature_extractor(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0)->rank() == 1 ? unsqueeze(builder, call.tensor(0), 0) : Value(call.tensor(0));
  return take(builder, x, -1, merge_axes(builder, call.tensor(1), 0, call.tensor(1)->rank()));
}

Value binarizer(Call& call) {
  const Term x = call.tensor(0);
  return ((is_float(x->dtype()) ? x : x.to(DType::Float32)) > call.real("threshold", 0)).to(x->dtype());
}

Value scaler(Call& call) {
  const Term x =
      call.tensor(0).to(call.tensor(0)->dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  return ((x - listed(x, call.reals("offset", {0}))) * listed(x, call.reals("scale", {1})))
      .to(DType::Float32);
}

Value normalizer(Call& call) {
  constexpr std::array<std::string_view, 3> norms{"MAX", "L1", "L2"};
  const Term x = samples(call).to(DType::Float32);
  const int64_t kind = number_of(norms, call.text("norm", "MAX"));
  const Term terms = kind == 0 ? x : (kind == 1 ? x.map(MapOp::Abs) : x * x);
  const Term folded = x.with(call.builder.reduce(kind == 0 ? ReduceOp::Max : ReduceOp::Sum, terms, {1}));
  return call.builder.reshape(where(folded == 0.0, x, x / (kind == 2 ? folded.map(MapOp::Sqrt) : folded)),
                              call.tensor(0)->shape());
}

Value imputer(Call& call) {
  const Term x = call.tensor(0);
  const double replaced = call.real("replaced_value_float", 0);
  const std::vector<int64_t> replaced_integer{call.integer("replaced_value_int64", 0)};
  if (!is_float(x->dtype()))
    return where(x == listed(x, replaced_integer), listed(x, call.integers("imputed_value_int64s")), x);
  return where(std::isnan(replaced) ? x.map(MapOp::IsNan) : x == replaced,
               listed(x, call.reals("imputed_value_floats")), x);
}

Value linear_regressor(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = samples(call);
  const int64_t targets = call.integer("targets", 1);
  if (targets < 1) fail<FormatError>("targets: expected 1 or more, found {}", targets);
  const Value matrix = reshape_inferring(builder, listed(x, call.reals("coefficients")), {targets, -1});
  const Term scores =
      x.with(builder.matmul(x, builder.swap_axes(matrix, 0, 1))) + listed(x, call.reals("intercepts", {0}));
  return transformed(scores, number_of(transforms, call.text("post_transform", "NONE"))).to(DType::Float32);
}

int64_t test_for(int64_t mode, bool missing_is_true) {
  using enum Forest::Outcome;
  static const std::vector<int> tests{
      Less | Equal, Less, Greater | Equal, Greater, Equal, Less | Greater | Missing, Equal};
  return entry(tests, mode, "the list of modes") | (missing_is_true ? Missing : 0);
}

/// The branches that both forms of an ensemble list alike, without their links.
std::vector<Forest::Node> read_branches(Call& call, const std::vector<int64_t>& node_modes,
                                        const std::vector<double>& splits) {
  call.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const std::vector<int64_t> features = call.integers("nodes_featureids");
  const std::vector<int64_t> missing = call.integers("nodes_missing_value_tracks_true");
  std::vector<Forest::Node> nodes;
  nodes.reserve(node_modes.size());
  for (int64_t i = 0; i < std::ssize(node_modes); ++i) {
    nodes.push_back({false, entry(features, i, "nodes_featureids"), entry(splits, i, "the list of splits"),
                     test_for(node_modes[i], i < std::ssize(missing) && missing[i] != 0)});
  }
  return nodes;
}

Term aggregated(const Forest& forest, const Term& x, int64_t aggregate) {
  static const std::vector folds{ReduceOp::Sum, ReduceOp::Sum, ReduceOp::Min, ReduceOp::Max};
  const Term scores = evaluate_forest(forest, x, entry(folds, aggregate, "the list of aggregate functions"));
  return aggregate == 0 ? scores / static_cast<double>(forest.roots.size()) : scores;
}

/// Turns a test for being in a set into a chain of tests for being equal. A NaN ends each set.
void spell_out_sets(Forest& forest, const std::vector<int64_t>& node_modes,
                    const std::vector<double>& members) {
  int64_t next = 0;
  for (size_t id = 0; id < node_modes.size(); ++id) {
    if (node_modes[id] != member_mode) continue;
    forest.nodes[id].test &= ~Forest::Equal;
    for (; !std::isnan(entry(members, next, "membership_values")); ++next) {
      Forest::Node link = forest.nodes[id];
      link.split = members[next];
      link.test = Forest::Equal;
      forest.nodes[id].if_false = std::ssize(forest.nodes);
      forest.nodes.push_back(link);
    }
    ++next;
  }
}

Value tree_ensemble(Call& call) {
  const std::vector<double> mode_numbers = numbers_in(call, "nodes_modes", true);
  const std::vector<int64_t> node_modes(mode_numbers.begin(), mode_numbers.end());
  Forest forest{read_branches(call, node_modes, numbers_in(call, "nodes_splits", true)),
                call.integers("tree_roots"), call.integer("n_targets")};
  const std::vector<double> weights = numbers_in(call, "leaf_weights", true);
  const std::vector<int64_t> targets = call.integers("leaf_targetids");
  for (int64_t i = 0; i < std::ssize(weights); ++i)
    forest.nodes.push_back({.weights = {{entry(targets, i, "leaf_targetids"), weights[i]}}});
  for (const auto& [side, link] :
       {std::pair{"true", &Forest::Node::if_true}, {"false", &Forest::Node::if_false}}) {
    const std::vector<int64_t> ids = call.integers(fmt::format("nodes_{}nodeids", side));
    const std::vector<int64_t> are_leaves = call.integers(fmt::format("nodes_{}leafs", side));
    for (int64_t i = 0; i < std::ssize(node_modes); ++i) {
      const bool is_leaf = entry(are_leaves, i, "a list of links") != 0;
      const int64_t id = entry(ids, i, "a list of links");
      const int64_t count = is_leaf ? std::ssize(weights) : std::ssize(node_modes);
      if (id < 0 || id >= count)
        fail<FormatError>("node {}: expected a link below {}, found {}", i, count, id);
      forest.nodes[i].*link = id + (is_leaf ? std::ssize(node_modes) : 0);
    }
  }
  spell_out_sets(forest, node_modes, numbers_in(call, "membership_values", true));
  const Term scores = aggregated(forest, samples(call), call.integer("aggregate_function", 1));
  return transformed(scores, call.integer("post_transform", 0)).to(call.tensor(0)->dtype());
}

Value tree_ensemble_regressor(Call& call) {
  std::vector<int64_t> node_modes;
  for (const std::string& mode : call.texts("nodes_modes")) node_modes.push_back(number_of(modes, mode));
  Forest forest{
      read_branches(call, node_modes, numbers_in(call, "nodes_values")), {}, call.integer("n_targets")};
  const auto places = [&](const std::string& trees, const std::string& nodes) {
    const std::vector<int64_t> ids = call.integers(nodes);
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (const int64_t tree : call.integers(trees))
      pairs.emplace_back(tree, entry(ids, std::ssize(pairs), nodes));
    return pairs;
  };
  const auto nodes = places("nodes_treeids", "nodes_nodeids");
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  for (int64_t i = 0; i < std::ssize(node_modes); ++i) {
    positions.emplace(entry(nodes, i, "nodes_treeids"), i);
    if (i == 0 || nodes[i].first != nodes[i - 1].first) forest.roots.push_back(i);
  }
  const auto position_of = [&](const std::pair<int64_t, int64_t>& place) {
    if (!positions.contains(place)) fail<FormatError>("tree {} has no node {}", place.first, place.second);
    return positions[place];
  };
  const auto if_true = places("nodes_treeids", "nodes_truenodeids");
  const auto if_false = places("nodes_treeids", "nodes_falsenodeids");
  for (size_t i = 0; i < node_modes.size(); ++i) {
    Forest::Node& node = forest.nodes[i];
    if (modes.at(node_modes[i]) == "LEAF") {
      node = {};
    } else {
      node.if_true = position_of(if_true[i]);
      node.if_false = position_of(if_false[i]);
    }
  }
  const auto leaves = places("target_treeids", "target_nodeids");
  const std::vector<int64_t> targets = call.integers("target_ids");
  const std::vector<double> weights = numbers_in(call, "target_weights");
  for (int64_t i = 0; i < std::ssize(leaves); ++i)
    forest.nodes[position_of(leaves[i])].weights.emplace(entry(targets, i, "target_ids"),
                                                         entry(weights, i, "target_weights"));

  Term scores =
      aggregated(forest, samples(call), number_of(aggregates, call.text("aggregate_function", "SUM")));
  if (const std::vector<double> bases = numbers_in(call, "base_values"); !bases.empty())
    scores = scores + listed(scores, bases);
  return transformed(scores, number_of(transforms, call.text("post_transform", "NONE"))).to(DType::Float32);
}

constexpr Lowering table[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
    {"ai.onnx.ml.Binarizer", binarizer},
    {"ai.onnx.ml.Imputer", imputer},
    {"ai.onnx.ml.LinearRegressor", linear_regressor},
    {"ai.onnx.ml.Normalizer", normalizer},
    {"ai.onnx.ml.Scaler", scaler},
    {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleRegressor", tree_ensemble_regressor},
};

}  // namespace

std::span<const Lowering> learning_lowerings() { return table; }

}  // namespace roost::onnx
