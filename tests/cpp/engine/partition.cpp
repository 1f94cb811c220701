// Custom operators, and how a graph is split between devices.
#include <gmock/gmock.h>

#include <cmath>

#include "ir/verify.h"
#include "passes/fuse.h"
#include "passes/guard_indices.h"
#include "passes/verify_plan.h"
#include "roost/roost.h"

namespace roost {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

Tensor floats(const std::vector<Scalar>& values) {
  return Tensor::of(DType::Float32, {std::ssize(values)}, values);
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = scalar_as<double>(tensor.at(i));
  return values;
}

std::vector<std::string> places(const Report& report) {
  std::vector<std::string> found;
  for (const Report::Segment& segment : report.segments)
    found.push_back(segment.backend + " on " + to_string(segment.device));
  return found;
}

/// Result i is the operand plus i times `step`.
void add_steps(const Invocation& run) {
  const std::vector<double> operand = values_of(run.operands[0]);
  for (size_t i = 0; i < run.results.size(); ++i) {
    for (size_t j = 0; j < operand.size(); ++j)
      static_cast<float*>(run.results[i].data())[j] =
          static_cast<float>(operand[j] + static_cast<double>(i) * run.real("step"));
  }
}

class Partitioning : public ::testing::Test {
 protected:
  void SetUp() override { register_kernel("test::steps", "cpu", add_steps); }

  Value stepped(Value x, const Size& step = 1) {
    const op::CallResult like_x{x->dtype(), x->shape()};
    return b.call({"test.steps", {like_x, like_x}, {{"step", {step}}}}, {x})[1];
  }
  Value from(const char* source, MapOp op, Value x) {
    b.set_source(source);
    const Value result = b.map(op, {x});
    b.set_source("");
    return result;
  }
  Graph finish(Value y) {
    b.output("y", y);
    return std::move(b).finish();
  }
  /// Two operators that are forced off the GPU, with a product between them.
  Report report_for_island(int64_t width) {
    const Value x = from("Sin", MapOp::Sin, b.input("x", DType::Float32, {width, width}));
    const Value island = b.matmul(x, b.weight("w", DType::Float32, {width, width}));
    on_gpu.fallback_ops = {"Sin", "Cos"};
    return dry_run(finish(from("Cos", MapOp::Cos, island)), on_gpu);
  }

  GraphBuilder b;
  CompileOptions on_gpu{.device = "cuda:4", .arch = "sm_90"};
};

TEST_F(Partitioning, TheVerifierRejectsAMisplacedValue) {
  b.set_device("cuda:4");
  const Value x = b.input("x", DType::Float32, {2});
  b.set_device("cuda:0");
  const Graph graph = finish(b.map(MapOp::Add, {x, b.weight("stray", DType::Float32, {2})}));
  EXPECT_THAT(
      [&] { verify_placement(graph); },
      ThrowsMessage<DeviceError>(AllOf(HasSubstr("on cuda:4"), HasSubstr("reads a value on cuda:0"))));

  const Plan plan = fuse(graph);
  const auto on = [](const Device& device) { return DeviceDescription{device, "", ""}; };
  EXPECT_THAT(
      [&] {
        verify_placement(plan, {on("cuda:4"), on("cpu")});
      },
      ThrowsMessage<DeviceError>(HasSubstr("lies on cuda:0")));
  EXPECT_THAT(
      [&] {
        verify_placement(plan, {on("cuda:4"), on("cpu"), on("cuda:0")});
      },
      ThrowsMessage<DeviceError>(HasSubstr("on cuda:4 touches a value on cuda:0")));
}

TEST_F(Partitioning, ACustomKernelTakesSizesThatVary) {
  const Size length = b.symbol("length", {1, 2, 4});
  const Value x = b.map(MapOp::Neg, {b.input("x", DType::Float32, {length})});
  const Engine engine = compile(finish(b.map(MapOp::Mul, stepped(x, 10 * length), 2.0)), {});
  EXPECT_THAT(values_of(engine.run({{"x", floats({1.0})}}).at("y")), ElementsAre(18));
  EXPECT_THAT(values_of(engine.run({{"x", floats({1.0, 2.0, 3.0})}}).at("y")), ElementsAre(58, 56, 54));
  EXPECT_THAT(places(engine.report()), ElementsAre("cpu on cpu", "custom on cpu", "cpu on cpu"));
  EXPECT_TRUE(engine.report().fallbacks.empty());
}

TEST_F(Partitioning, CallsWithEffectsRunEachTimeAndInOrder) {
  const auto count = std::make_shared<float>();
  register_kernel("test.count", "cpu",
                  [count](const Invocation& run) { *static_cast<float*>(run.results[0].data()) = ++*count; });
  const auto next = [&](std::vector<Value> operands) {
    return b.call({.name = "test.count", .results = {{DType::Float32, {1}}}, .pure = false},
                  std::move(operands))[0];
  };
  const Value waits = next({b.map(MapOp::Neg, {b.input("x", DType::Float32, {1})})});
  const Value second = next({});
  next({});
  const Engine engine = compile(finish(b.concat({waits, second, next({})}, 0)), {});
  EXPECT_THAT(values_of(engine.run({{"x", floats({0.0})}}).at("y")), ElementsAre(1, 2, 4));
  EXPECT_THAT(values_of(engine.run({{"x", floats({0.0})}}).at("y")), ElementsAre(5, 6, 8));
}

TEST_F(Partitioning, AnOperatorWithNoKernelIsNamed) {
  const Graph graph = finish(b.call({"test.absent", {{DType::Float32, {1}}}}, {})[0]);
  EXPECT_THAT([&] { compile(graph, {}); }, ThrowsMessage<UnsupportedError>(HasSubstr("test.absent")));
}

TEST_F(Partitioning, BranchesShareTheirSegments) {
  const Value x = b.input("x", DType::Float32, {8});
  std::vector<Value> branches;
  for (const MapOp op : {MapOp::Sin, MapOp::Cos, MapOp::Exp})
    branches.push_back(b.map(op, {stepped(b.map(op, {x}))}));
  branches.push_back(stepped(x));
  const Report report = dry_run(finish(b.concat(branches, 0)));
  EXPECT_THAT(places(report), ElementsAre("cpu on cpu", "custom on cpu", "cpu on cpu"));
}

TEST_F(Partitioning, ASmallIslandIsNotWorthTwoCopies) {
  const Report report = report_for_island(8);
  EXPECT_THAT(places(report), ElementsAre("cpu on cpu"));
  EXPECT_EQ(report.copies.size(), 2);
  EXPECT_EQ(report.segments[0].reason, "named in fallback_ops");
}

TEST_F(Partitioning, ALargeIslandIs) {
  const Report report = report_for_island(1024);
  EXPECT_THAT(places(report), ElementsAre("cpu on cpu", "cuda on cuda:4", "cpu on cpu"));
  EXPECT_EQ(report.copies.size(), 4);
}

TEST_F(Partitioning, TheFallbackDeviceCanBeChosen) {
  on_gpu.fallback_device = "cuda:1";
  EXPECT_THAT(places(report_for_island(1024)),
              ElementsAre("cuda on cuda:1", "cuda on cuda:4", "cuda on cuda:1"));
}

TEST_F(Partitioning, SizesAndWeightsAreNeverCopied) {
  const Size length = b.symbol("length", {1, 8, 16});
  const Value shift =
      b.map(MapOp::Add, {b.cast(b.iota({length}, 0), DType::Float32), b.weight("w", DType::Float32, {})});
  const Value positions = b.cast(b.iota({length}, 0), DType::Float32);
  const Report report = dry_run(finish(b.map(MapOp::Mul, {stepped(positions), shift})), on_gpu);
  ASSERT_EQ(report.copies.size(), 1);
  EXPECT_EQ(report.copies[0].to, Device("cuda:4"));
}

TEST_F(Partitioning, FullCompilationListsEveryFallback) {
  const Graph graph = finish(stepped(from("Sin", MapOp::Sin, b.input("x", DType::Float32, {8}))));
  on_gpu.fallback_ops = {"Sin"};
  on_gpu.require_full_compilation = true;
  EXPECT_THAT(
      [&] { dry_run(graph, on_gpu); },
      ThrowsMessage<UnsupportedError>(AllOf(HasSubstr("Sin (named in fallback_ops)"),
                                            HasSubstr("test.steps (no kernel is registered for cuda)"))));
  on_gpu.fallback_ops = {"Sine"};
  EXPECT_THAT([&] { dry_run(graph, on_gpu); }, ThrowsMessage<InputError>(HasSubstr("'Sine'")));
}

TEST_F(Partitioning, AGuardedCallNeverSeesAStrayIndex) {
  register_kernel("test.rows", "cpu", [](const Invocation& run) {
    for (int64_t i = 0; i < run.operands[0].element_count(); ++i)
      static_cast<float*>(run.results[0].data())[i] =
          std::array{10.F, 11.F, 12.F}.at(scalar_as<int64_t>(run.operands[0].at(i)));
  });
  const op::Call rows{
      .name = "test.rows", .results = {{DType::Float32, {3, 1}}}, .indices = {{0, 3, true, true}}};
  const Graph graph = finish(b.call(rows, {b.input("ids", DType::Int32, {3})})[0]);
  const Engine engine = compile(guard_indices(graph, [](const Node&) { return true; }), {});
  const Tensor y = Tensor::empty(DType::Float32, {3, 1});
  const auto run = [&](double id) {
    engine.run({{"ids", Tensor::of(DType::Int32, {3}, std::vector<Scalar>{1.0, id, 0.0})}}, {{"y", y}});
  };
  EXPECT_THAT([&] { run(7); }, ThrowsMessage<InputError>(HasSubstr("index 7 is out of range")));
  EXPECT_THAT(values_of(y), ElementsAre(11, IsNan(), 10));
  run(-1);
  EXPECT_THAT(values_of(y), ElementsAre(11, 12, 10));
}

TEST_F(Partitioning, TheLibrarysWorkspaceShrinksToTheCeiling) {
  const Graph graph =
      finish(b.matmul(b.input("x", DType::Float64, {64, 64}), b.weight("w", DType::Float64, {64, 64})));
  constexpr int64_t ceiling = 1 << 17;
  EXPECT_GT(compile(graph, {}, on_gpu).report().arena_bytes, ceiling);
  on_gpu.workspace_size = ceiling;
  EXPECT_LE(compile(graph, {}, on_gpu).report().arena_bytes, ceiling);
  on_gpu.workspace_size = 16;
  EXPECT_THAT([&] { compile(graph, {}, on_gpu); },
              ThrowsMessage<InputError>(HasSubstr("workspace_size is 16 bytes")));
}

}  // namespace
}  // namespace roost
