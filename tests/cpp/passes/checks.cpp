#include "passes/checks.h"

#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "ir/verify.h"
#include "support/reference.h"

namespace roost::testing {
namespace {

Scalar random_element(DType dtype, bool special_values, std::mt19937& random) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const bool special = special_values && random() % 4 == 0;
  if (is_float(dtype)) {
    const std::vector<double> specials = {std::nan(""), infinity, -infinity, 0.0, -0.0};
    return special ? specials[random() % specials.size()] : std::uniform_real_distribution(-2.0, 2.0)(random);
  }
  const std::vector<int64_t> specials = {INT64_MAX, INT64_MIN, INT32_MAX, -1, 300};
  return special ? specials[random() % specials.size()] : static_cast<int64_t>(random() % 2);
}

TensorMap random_sources(const Graph& graph, int64_t SizeRange::*corner, bool special_values) {
  std::vector<int64_t> symbols;
  for (const FactorPtr& symbol : graph.symbols) symbols.push_back(symbol->range.*corner);
  std::mt19937 random(graph.nodes.size());
  TensorMap sources;
  for (const auto& node : graph.nodes) {
    if (!node->is<op::Input>() && !node->is<op::Weight>()) continue;
    const Size count = element_count(node->shape());
    std::vector<Scalar> values(count.evaluate(symbols));
    for (Scalar& value : values) value = random_element(node->dtype(), special_values, random);
    const std::string& name =
        node->is<op::Input>() ? node->as<op::Input>()->name : node->as<op::Weight>()->name;
    sources[name] = Tensor::of(node->dtype(), roost::evaluate(node->shape(), symbols), values);
  }
  return sources;
}

bool agree(const Scalar& expected, const Scalar& found, double tolerance) {
  if (expected == found || !std::holds_alternative<double>(expected)) return expected == found;
  const double want = std::get<double>(expected);
  const double got = std::get<double>(found);
  if (!std::isfinite(want)) return std::isnan(want) && std::isnan(got);
  return std::abs(got - want) <= tolerance * (1 + std::abs(want));
}

void expect_same_tensor(const Tensor& expected, const Tensor& found, double tolerance) {
  ASSERT_EQ(found.shape(), expected.shape());
  for (int64_t i = 0; i < expected.element_count(); ++i) {
    ASSERT_TRUE(agree(expected.at(i), found.at(i), tolerance))
        << "element " << i << " is " << scalar_as<double>(found.at(i)) << ", not "
        << scalar_as<double>(expected.at(i));
  }
}

}  // namespace

void expect_same_meaning(const Graph& before, const Graph& after, double tolerance, bool special_values) {
  SCOPED_TRACE(to_string(before) + "became\n" + to_string(after));
  verify(after);
  ASSERT_EQ(after.outputs.size(), before.outputs.size());
  for (size_t i = 0; i < before.outputs.size(); ++i) {
    ASSERT_TRUE(after.outputs[i].value->type == before.outputs[i].value->type) << before.outputs[i].name;
  }
  for (const auto corner : {&SizeRange::min, &SizeRange::opt, &SizeRange::max}) {
    const TensorMap sources = random_sources(before, corner, special_values);
    const TensorMap found = evaluate(after, sources);
    for (const auto& [name, expected] : evaluate(before, sources)) {
      SCOPED_TRACE(name);
      expect_same_tensor(expected, found.at(name), tolerance);
    }
    if (before.symbols.empty()) break;
  }
}

Value PassTest::input(const Shape& shape, DType dtype) {
  return b.input("x" + std::to_string(names_++), dtype, shape);
}

Value PassTest::weight(const Shape& shape, DType dtype) {
  return b.weight("w" + std::to_string(names_++), dtype, shape);
}

Value PassTest::linear(Value x, int64_t width, bool with_bias) {
  const Value matrix = b.swap_axes(weight({width, x->size(-1)}, x->dtype()), 0, 1);
  return b.matmul(x, matrix, with_bias ? weight({width}, x->dtype()) : nullptr);
}

Value PassTest::run(Pass pass, const std::vector<Value>& outputs, double tolerance) {
  for (const Value output : outputs) b.output("y" + std::to_string(names_++), output);
  const Graph before = std::exchange(b, GraphBuilder()).finish();
  after = pass(before);
  expect_same_meaning(before, after, tolerance, special_values);
  return after.outputs[0].value;
}

int PassTest::count(MapOp op) const {
  int total = 0;
  for (const auto& node : after.nodes) total += node->is(op) ? 1 : 0;
  return total;
}

}  // namespace roost::testing
