#include "passes/partition/cost.h"

#include <algorithm>
#include <cmath>

#include "ir/operator_table.h"

namespace roost {
namespace {

// A PCIe link with pageable memory, and a few processor cores.
constexpr double copy_latency = 10'000;
constexpr double copied_bytes_per_nanosecond = 10;
constexpr double multiplications_per_nanosecond = 50;
constexpr double elements_per_nanosecond = 4;
constexpr double node_latency = 20;

double elements(const Node& node, std::span<const int64_t> symbols) {
  return static_cast<double>(element_count(node.shape()).evaluate(symbols));
}

}  // namespace

double copy_cost(const Node& node, std::span<const int64_t> symbols) {
  const double bytes = elements(node, symbols) * static_cast<double>(element_bytes(node.dtype()));
  return copy_latency + std::ceil(bytes / copied_bytes_per_nanosecond);
}

double fallback_cost(const Node& node, std::span<const int64_t> symbols) {
  if (is_view(node) || node.is<op::Transfer>()) return 1;
  const auto extent = [&](int operand, int axis) {
    return static_cast<double>(node.inputs[operand]->size(axis).evaluate(symbols));
  };
  const double touched = elements(node.is<op::Reduce>() ? *node.inputs[0] : node, symbols);
  double multiplications = 0;
  if (node.is<op::MatMul>()) multiplications = touched * extent(0, -1);
  if (node.is<op::Conv>())
    multiplications = touched * elements(*node.inputs[1], symbols) / std::max(extent(1, -1), 1.0);
  if (node.is<op::Attention>())
    multiplications = (touched + elements(*node.inputs[0], symbols)) * extent(1, 1);
  return node_latency +
         std::ceil(touched / elements_per_nanosecond + multiplications / multiplications_per_nanosecond);
}

}  // namespace roost
