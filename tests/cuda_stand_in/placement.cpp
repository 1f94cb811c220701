// CUDA engines for a device other than 0, under the stand-in driver. Values are checked only with a GPU.
#include <cuda.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "roost/roost.h"
#include "stand_in.h"

namespace roost {
namespace {

constexpr int64_t width = 64;
constexpr uint32_t only_device_4 = 1U << 4;

Tensor filled(DType dtype, const Extents& shape, double value) {
  return Tensor::of(dtype, shape,
                    std::vector<Scalar>(Tensor::view(nullptr, dtype, shape).element_count(), value));
}

CUcontext context_of(int device) {
  CUcontext context = nullptr;
  EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, device), CUDA_SUCCESS);
  return context;
}

/// Makes a device current, as a caller might have.
struct CurrentDevice {
  explicit CurrentDevice(int device) { cuCtxPushCurrent(context_of(device)); }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
  }
};

int current_device() {
  CUdevice device = 0;
  return cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : -1;
}

/// A small transformer block with an embedding, positions made inside the graph, a product and attention.
/// Every element of its output is 1/64 * 64 * (1 + 0) = 1.
Engine compile_block(const Device& device, const Device& weights_on = {}) {
  GraphBuilder b;
  const Size length = b.symbol("length", {1, 8, 32});
  const Value ids = b.input("ids", DType::Int64, {1, length});
  const Value rows = b.gather(b.weight("table", DType::Float16, {4, width}), {ids});
  const Value past_end =
      b.map(MapOp::Lt, {b.reshape(ids, {1, length, 1}), b.map(MapOp::Neg, {b.iota({1, length, 1}, 1)})});
  const Value x = b.map(MapOp::Add, {rows, b.cast(past_end, DType::Float16)});
  const Value heads =
      b.reshape(b.matmul(x, b.weight("matrix", DType::Float16, {width, width})), {1, length, 2, width / 2});
  b.output("y", b.attention(heads, heads, heads, nullptr, {.scale = 0.125, .causal_offset = 0}));
  const TensorMap weights{
      {"table", copy_to(filled(DType::Float16, {4, width}, 1), weights_on)},
      {"matrix", copy_to(filled(DType::Float16, {width, width}, 1.0 / width), weights_on)}};
  return compile(std::move(b).finish(), weights, {.device = device});
}

void call(const Engine& engine, const Tensor& ids, std::optional<Stream> stream = std::nullopt) {
  const Tensor y = engine.run({{"ids", ids}}, {}, stream).at("y");
  engine.synchronize();
  EXPECT_EQ(y.device(), engine.device());
  const Tensor on_host = copy_to(y, "cpu");
  for (int64_t i = 0; i < y.element_count() && stand_in_has_gpu(); ++i)
    ASSERT_NEAR(scalar_as<double>(on_host.at(i)), 1, 1e-3);
}

class StandIn : public ::testing::Test {
 protected:
  void SetUp() override { stand_in_take_touched_devices(); }
  void TearDown() override { EXPECT_EQ(stand_in_take_violations(), 0); }
  const Tensor ids = filled(DType::Int64, {1, 8}, 2);
};

TEST_F(StandIn, RefusesWhatBelongsToAnotherDevice) {
  CUdeviceptr memory = 0;
  CUstream stream = nullptr;
  {
    const CurrentDevice owner(4);
    ASSERT_EQ(cuMemAlloc(&memory, 64), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&stream, 0), CUDA_SUCCESS);
    const CurrentDevice stranger(0);
    EXPECT_NE(cuMemsetD8Async(memory + 8, 0, 8, nullptr), CUDA_SUCCESS);
    EXPECT_NE(cuStreamSynchronize(stream), CUDA_SUCCESS);
  }
  EXPECT_NE(cuMemFree(memory), CUDA_SUCCESS);
  EXPECT_EQ(stand_in_take_violations(), 3);
  const CurrentDevice owner(4);
  EXPECT_EQ(cuMemFree(memory), CUDA_SUCCESS);
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_SUCCESS);
}

TEST_F(StandIn, RefusesAKernelThatIsHandedAnotherDevicesMemory) {
  const Engine engine = compile_block("cuda:4");
  const Tensor elsewhere = copy_to(ids, "cuda:2");
  const Tensor mislabelled = Tensor::view(elsewhere.data(), DType::Int64, {1, 8}, "cuda:4");
  EXPECT_THROW(engine.run({{"ids", mislabelled}}), DeviceError);
  EXPECT_EQ(stand_in_take_violations(), 1);
  call(engine, ids);
}

TEST_F(StandIn, SegmentsOnTheHostAndCustomKernelsKeepToTheDevice) {
  constexpr int64_t side = 512;
  const auto calls = std::make_shared<int>();
  register_kernel("test.ones", "cuda", [calls](const Invocation& run) {
    ++*calls;
    EXPECT_EQ(run.results[0].device(), Device("cuda:4"));
    const CurrentDevice current(run.device.index());
    EXPECT_EQ(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(run.results[0].data()), 1, side,
                              static_cast<CUstream>(run.stream.handle)),
              CUDA_SUCCESS);
  });
  GraphBuilder b;
  const Value x = b.input("x", DType::Float16, {side, side});
  b.set_source("Cos");
  const Value on_host = b.map(MapOp::Cos, {x});
  b.set_source("");
  const Value matrix = b.weight("matrix", DType::Float16, {side, side});
  const Value ones = b.call({"test.ones", {{DType::UInt8, {side}}}}, {b.matmul(on_host, matrix)})[0];
  b.output("y", b.matmul(b.map(MapOp::Mul, {on_host, b.cast(ones, DType::Float16)}), matrix));
  const Engine engine =
      compile(std::move(b).finish(), {{"matrix", filled(DType::Float16, {side, side}, 1.0 / side)}},
              {.device = "cuda:4", .fallback_ops = {"Cos"}});
  EXPECT_EQ(*calls, 0);
  EXPECT_EQ(engine.report().segments.size(), 4);
  for (int turn = 1; turn <= 3; ++turn) {
    const Tensor y = copy_to(engine.run({{"x", filled(DType::Float16, {side, side}, 0)}}).at("y"), "cpu");
    EXPECT_EQ(*calls, turn);
    EXPECT_TRUE(!stand_in_has_gpu() || scalar_as<double>(y.at(side + 1)) == 1);
  }
  EXPECT_EQ(stand_in_take_touched_devices(), only_device_4);
}

TEST_F(StandIn, AnEngineTouchesOnlyItsOwnDevice) {
  {
    const Engine engine = compile_block("cuda:4");
    const Tensor pair = copy_to(filled(DType::Int64, {1, 10}, 3), "cuda:4");
    // Thrice, so that each shape is launched directly, captured and replayed.
    for (int i = 0; i < 3; ++i) {
      call(engine, ids);
      call(engine, Tensor::view(pair.data(), DType::Int64, {1, 5}, "cuda:4", {10, 2}));
    }
  }
  EXPECT_EQ(stand_in_take_touched_devices(), only_device_4);
  EXPECT_EQ(current_device(), -1);
}

TEST_F(StandIn, AThreadKeepsItsCurrentDevice) {
  const Engine engine = compile_block("cuda:4");
  std::thread([&] {
    const CurrentDevice current(0);
    stand_in_take_touched_devices();
    call(engine, ids);
    EXPECT_EQ(current_device(), 0);
    EXPECT_EQ(stand_in_take_touched_devices(), only_device_4);
  }).join();
}

TEST_F(StandIn, BareCudaMeansTheDeviceThatIsCurrentAtCompileTime) {
  const Engine engine = [] {
    const CurrentDevice current(5);
    return compile_block("cuda");
  }();
  const CurrentDevice current(1);
  EXPECT_EQ(engine.device(), Device("cuda:5"));
  call(engine, ids);
}

TEST_F(StandIn, WeightsAndInputsComeFromOtherDevices) {
  const Engine engine = compile_block("cuda:4", "cuda:7");
  const Tensor wide = copy_to(filled(DType::Int64, {1, 16}, 1), "cuda:2");
  call(engine, copy_to(ids, "cuda:2"));
  call(engine, Tensor::view(wide.data(), DType::Int64, {1, 8}, "cuda:2", {16, 2}));
}

TEST_F(StandIn, ACallRunsOnTheCallersStream) {
  const Engine engine = compile_block("cuda:4");
  const CurrentDevice current(4);
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  call(engine, copy_to(ids, "cuda:4"), Stream{stream});
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_SUCCESS);
}

TEST_F(StandIn, EnginesOnTwoDevicesServeManyThreads) {
  const std::vector engines{compile_block("cuda:3"), compile_block("cuda:4")};
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 10; ++i) call(engines[(t + i) % 2], ids);
    });
  }
}

TEST_F(StandIn, AFileLoadsOnItsOwnDeviceOrAnotherWithoutCompiling) {
  const auto folder = std::filesystem::temp_directory_path() / ("roost file " + std::to_string(getpid()));
  std::filesystem::create_directories(folder);
  compile_block("cuda:4").save(folder / "engine");
  call(load(folder / "engine", {.cache_folder = folder / "cache"}), ids);
  EXPECT_EQ(stand_in_take_touched_devices(), only_device_4);
  const Engine moved = load(folder / "engine", {.device = "cuda:6", .cache_folder = folder / "cache"});
  call(moved, ids);
  EXPECT_EQ(stand_in_take_touched_devices(), 1U << 6);
  EXPECT_FALSE(std::filesystem::exists(folder / "cache"));
  std::filesystem::remove_all(folder);
}

TEST_F(StandIn, AnIndexPastTheLastDeviceIsAnError) {
  EXPECT_THROW(compile_block("cuda:8"), DeviceError);
  EXPECT_EQ(stand_in_take_touched_devices(), 0U);
}

}  // namespace
}  // namespace roost

int main(int argc, char** argv) {
  // The library is loaded already, so its name is enough. One candidate for each kernel compiles sooner.
  setenv("ROOST_CUDA_DRIVER", STAND_IN_FILE, 1);
  if (!stand_in_has_gpu()) setenv("ROOST_CUDA", "no-tuning", 1);
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
