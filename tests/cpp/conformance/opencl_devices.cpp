#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "backends/opencl/hardware.h"
#include "conformance/conformance.h"

namespace roost::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DType f32 = DType::Float32;
constexpr int64_t side = 8;

/// Small whole numbers, so that every sum is exact.
Tensor numbers(int64_t seed, const Extents& shape = {side, side}) {
  const Tensor tensor = Tensor::empty(f32, shape);
  auto* elements = static_cast<float*>(tensor.data());
  for (int64_t i = 0; i < tensor.element_count(); ++i)
    elements[i] = static_cast<float>((i * i + seed) % 11 - 5);
  return tensor;
}

std::vector<float> elements(const Tensor& tensor) {
  const Tensor host = copy_to(tensor, Device());
  const auto* first = static_cast<const float*>(host.data());
  return {first, first + host.element_count()};
}

/// Has a product, a weight, a reduction and a tensor that is made inside the graph.
Engine engine_on(const Device& device, const Tensor& weight = numbers(0)) {
  GraphBuilder b;
  const Value product = b.matmul(b.input("x", f32, {side, side}), b.weight("w", f32, {side, side}));
  const Value shifted = b.map(MapOp::Add, {product, b.cast(b.iota({side, side}, 1), f32)});
  b.output("y", b.map(MapOp::Sub, {shifted, b.reduce(ReduceOp::Max, shifted, {1})}));
  return compile(std::move(b).finish(), {{"w", weight}}, {.device = device});
}

std::vector<float> result(const Engine& engine, const Tensor& x) {
  return elements(engine.run({{"x", x}}).at("y"));
}

class OpenClDevices : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_GE(opencl_devices().size(), 5) << "These tests need PoCL (pocl-opencl-icd).";
  }
  std::vector<float> expected(const Tensor& x) const { return result(on_host_, x); }

 private:
  Engine on_host_ = engine_on("cpu");
};

TEST_F(OpenClDevices, AnEngineLeavesOtherDevicesAlone) {
  // Each buffer, program and queue of a context holds a reference to it.
  const opencl::Hardware& first = opencl::hardware("opencl:0");
  const auto references = [](const opencl::Hardware& hardware) {
    const auto ask =
        reinterpret_cast<decltype(&clGetContextInfo)>(opencl::api().library.find("clGetContextInfo"));
    cl_uint count = 0;
    EXPECT_EQ(ask(hardware.context.get(), CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, nullptr),
              CL_SUCCESS);
    return count;
  };
  const cl_uint first_before = references(first);
  const cl_uint own_before = references(opencl::hardware("opencl:4"));

  const Engine engine = engine_on("opencl:4");
  const Tensor y = engine.run({{"x", numbers(1)}}).at("y");
  EXPECT_EQ(y.device(), Device("opencl:4"));
  EXPECT_EQ(elements(y), expected(numbers(1)));
  EXPECT_EQ(references(first), first_before);
  EXPECT_GT(references(opencl::hardware("opencl:4")), own_before);
}

TEST_F(OpenClDevices, TensorsOnOtherDevicesAreCopied) {
  const Engine engine = engine_on("opencl:4", copy_to(numbers(0), "opencl:1"));
  const Tensor y = copy_to(numbers(9), "opencl:3");
  engine.run({{"x", copy_to(numbers(2), "opencl:0")}}, {{"y", y}});
  EXPECT_EQ(elements(y), expected(numbers(2)));
}

TEST_F(OpenClDevices, ViewsOfDeviceMemoryAreReadRightly) {
  const Engine engine = engine_on("opencl:4");
  const Tensor host = numbers(3, {2 * side * side});
  for (const Device device : {"opencl:4", "opencl:1"}) {
    const Tensor base = copy_to(host, device);
    for (const auto& [offset, strides] : {std::pair<int, Extents>{4, {side, 1}},
                                          {1, {side, 1}},
                                          {0, {1, side}},
                                          {100, {-side, -1}},
                                          {5, {0, 2}}}) {
      const auto view = [&, offset = offset, strides = strides](const Tensor& of) {
        return Tensor::view(static_cast<float*>(of.data()) + offset, f32, {side, side}, of.device(), strides);
      };
      EXPECT_EQ(result(engine, view(base)), expected(view(host))) << offset;
    }
  }
}

TEST_F(OpenClDevices, TwoEnginesServeManyThreads) {
  const std::vector<Engine> engines{engine_on("opencl:1"), engine_on("opencl:4")};
  std::atomic<int> right = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&, caller] {
      for (int call = 0; call < 20; ++call) {
        const Tensor x = numbers(caller * 3 + call);
        right += result(engines[(caller + call) % 2], x) == expected(x) ? 1 : 0;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right, 6 * 20);
}

TEST_F(OpenClDevices, MemoryThatIsNotTheDevicesIsRefused) {
  const Engine engine = engine_on("opencl:4");
  const auto run_on = [&](const Tensor& memory) {
    return [&engine, memory] { result(engine, Tensor::view(memory.data(), f32, {side, side}, "opencl:4")); };
  };
  EXPECT_THAT(run_on(copy_to(numbers(1), "opencl:0")),
              ThrowsMessage<DeviceError>(HasSubstr("expected memory on opencl:4, found memory on opencl:0")));
  EXPECT_THAT(run_on(numbers(1)), ThrowsMessage<DeviceError>(HasSubstr("no OpenCL device has")));
  EXPECT_THAT(run_on(copy_to(numbers(1, {side}), "opencl:4")),
              ThrowsMessage<DeviceError>(HasSubstr("expected 256 bytes")));
  EXPECT_EQ(result(engine, numbers(1)), expected(numbers(1)));
}

TEST_F(OpenClDevices, CallsAreQueuedOnTheOneStream) {
  const Engine engine = engine_on("opencl:4");
  const Tensor x = copy_to(numbers(4), "opencl:4");
  const Tensor once = engine.run({{"x", x}}, {}, Stream{}).at("y");
  const Tensor twice = engine.run({{"x", once}}, {}, Stream{}).at("y");
  engine.synchronize();
  EXPECT_EQ(elements(twice), expected(copy_to(once, Device())));
  int other = 0;
  EXPECT_THROW(engine.run({{"x", x}}, {}, Stream{&other}), InputError);
}

TEST_F(OpenClDevices, LargeProductsFindEachMatrixOfABatch) {
  // Large enough for CLBlast's tiled kernel, and a multiple of its tiles, so that it pads nothing.
  constexpr int64_t large = 1024;
  const Tensor x = numbers(1, {3, large, large});
  const auto product_on = [&](const Device& device) {
    GraphBuilder b;
    const Value matrices = b.input("x", f32, {3, large, large});
    b.output("y", b.matmul(b.swap_axes(b.slice(matrices, 0, 1, 2), 1, 2), b.slice(matrices, 0, 0, 2)));
    return result(compile(std::move(b).finish(), {}, {.device = device}), x);
  };
  EXPECT_TRUE(product_on("opencl:4") == product_on("cpu"));
}

TEST_F(OpenClDevices, OneWithoutFloat64LeavesThatToTheHost) {
  // Every device of PoCL's has it, so this one, which no other test uses, disowns it.
  const_cast<opencl::Hardware&>(opencl::hardware("opencl:2")).has_float64 = false;
  const auto build_on = [](const Device& device) {
    GraphBuilder b;
    const Value x = b.input("x", f32, {side, side});
    const Value wide =
        b.map(MapOp::Add, {b.cast(x, DType::Float64), b.cast(b.iota({side}, 0), DType::Float64)});
    b.output("y", b.cast(b.map(MapOp::Sub, {b.map(MapOp::Add, wide, 0x1p-40), wide}), f32));
    b.output("narrow", b.map(MapOp::Neg, {x}));
    return compile(std::move(b).finish(), {}, {.device = device});
  };
  const Engine engine = build_on("opencl:2");
  EXPECT_EQ(result(engine, numbers(1)), std::vector(side * side, 0x1p-40F));
  ASSERT_FALSE(engine.report().fallbacks.empty());
  EXPECT_EQ(engine.report().fallbacks[0].reason, "opencl:2 has no float64");
  EXPECT_TRUE(build_on("opencl:4").report().fallbacks.empty());
}

TEST_F(OpenClDevices, AnAbsentOneIsNamed) {
  EXPECT_THAT([] { engine_on("opencl:99"); },
              ThrowsMessage<DeviceError>(HasSubstr("opencl:99 is not available")));
}

}  // namespace
}  // namespace roost::testing
