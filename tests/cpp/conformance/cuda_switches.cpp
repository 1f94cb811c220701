// Each way that the CUDA back end can run a model gives the same answer.
#include <cstdlib>
#include <cstring>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

class ScopedSwitches {
 public:
  explicit ScopedSwitches(const char* names) { setenv("ROOST_CUDA", names, 1); }
  ScopedSwitches(const ScopedSwitches&) = delete;
  ScopedSwitches& operator=(const ScopedSwitches&) = delete;
  ~ScopedSwitches() { unsetenv("ROOST_CUDA"); }
};

constexpr DType half = DType::Float16;

/// Products, attention and a norm, each reading what the one before wrote. The last width is odd.
Value layers(GraphBuilder& b, Value x, const std::function<Value(const Shape&)>& weight, int count) {
  const Size& width = x->size(-1);
  for (int layer = 0; layer < count; ++layer) {
    const Value heads =
        b.reshape(b.matmul(x, weight({width, width})), {x->size(0), x->size(1), floor_div(width, 64), 64});
    const Value mixed = b.reshape(b.attention(heads, heads, heads, nullptr, {0.125, 0}), x->shape());
    x = b.norm(b.map(MapOp::Add, {x, b.matmul(mixed, weight({width, width}), weight({width}))}), nullptr,
               nullptr, {1e-5, true});
  }
  return b.matmul(x, weight({width, 1001}));
}

#define ONLY_ON_CUDA \
  if (GetParam().device.kind() != "cuda") GTEST_SKIP()

TEST_P(Conformance, EveryCandidateKernelAgreesOnRaggedSizes) {
  ONLY_ON_CUDA;
  const ScopedSwitches switches("wide-search,strict");
  options.cache = false;
  for (const auto& sizes : {std::pair{half, 1}, {half, 41}, {DType::Float32, 3}}) {
    start_over();
    const auto small_weight = [&](const Shape& shape) { return weight(sizes.first, shape, {-0.03, 0.03}); };
    b.output("y", layers(b, input(sizes.first, {sizes.second, 149, 1536}), small_weight, 1));
    EXPECT_NO_THROW(build());
  }
}

TEST_P(Conformance, TheLibraryPathServesWhereHopperKernelsDoNot) {
  ONLY_ON_CUDA;
  const ScopedSwitches switches("no-hopper");
  const Value x = input(half, {b.symbol("rows", {1, 40, 200}), 128});
  const Value biased = b.matmul(x, weight(half, {128, 75}), weight(half, {75}));
  expect("with an epilogue", b.map(MapOp::Gelu, {biased}), for_sums(half));
  expect("plain", b.matmul(x, weight(half, {128, 64})), for_sums(half));
  check({{1}, {40}, {200}});
}

TEST_P(Conformance, GraphsAndOverlapChangeNoBit) {
  ONLY_ON_CUDA;
  const auto small_weight = [&](const Shape& shape) { return weight(half, shape, {-0.05, 0.05}); };
  b.output("y", layers(b, input(half, {1, 100, 768}), small_weight, 4));
  const Graph graph = std::move(b).finish();
  const auto build_with = [&](const char* names) {
    const ScopedSwitches switches(names);
    return compile(graph, weights(), options);
  };
  const Engine plain = build_with("no-tuning,no-graphs,no-overlap");
  const Engine overlapped = build_with("no-tuning");
  // Two inputs in turn, so that a kernel which read too early would find the other's values.
  const std::vector inputs{make_inputs(), make_inputs()};
  const auto result = [&](const Engine& engine, int call) {
    return copy_to(engine.run(inputs[call % 2]).at("y"), "cpu");
  };
  const std::vector expected{result(plain, 0), result(plain, 1)};
  for (int call = 0; call < 1000; ++call) {
    ASSERT_EQ(
        std::memcmp(result(overlapped, call).data(), expected[call % 2].data(), expected[0].byte_count()), 0)
        << "call " << call;
  }
}

}  // namespace
}  // namespace roost::testing
