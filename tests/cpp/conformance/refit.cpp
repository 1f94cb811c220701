// The weight store: moves, layouts, reading back, and publication beside calls.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "conformance/conformance.h"
#include "core/elements.h"
#include "engine/weights.h"
#include "runtime/conversion.h"
#include "runtime/transfer.h"
#include "support/reference.h"

namespace roost::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DType f32 = DType::Float32;

class Chance {
 public:
  int64_t below(int64_t count) { return std::uniform_int_distribution<int64_t>(0, count - 1)(generator_); }
  template <class T>
  T among(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }
  std::vector<int> order(int rank) {
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::shuffle(axes, generator_);
    return axes;
  }
  Tensor tensor(DType dtype, const Extents& shape) {
    Tensor result = Tensor::empty(dtype, shape);
    for (int64_t i = 0; i < result.element_count(); ++i) {
      store_element(static_cast<char*>(result.data()) + i * element_bytes(dtype), dtype,
                    static_cast<double>(below(200'000) - 100'000) / 999);
    }
    return result;
  }

 private:
  std::mt19937_64 generator_{7};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

Tensor filled(const Extents& shape, double value) {
  const Scalar element = value;
  return copy_to(Tensor::of(f32, {}, {&element, 1}).viewed_as(f32, shape, Extents(shape.size(), 0)),
                 Device());
}

TEST_P(Conformance, RefitMovesConvertAndFindOverflow) {
  const Device& device = GetParam().device;
  Mover& mover = mover_for(device);
  Chance chance;
  const std::vector<Extents> shapes{{1}, {7}, {20'000}, {65, 130}, {3, 70, 17}, {2, 3, 2, 3, 2, 3, 2, 3}};
  for (int round = 0; round < 150; ++round) {
    const DType from = round % 5 == 0 ? chance.among(every_dtype) : chance.among(float_dtypes);
    const DType to = is_float(from) && mover.converts() ? chance.among(float_dtypes) : from;
    const Tensor dense = chance.tensor(from, chance.among(shapes));
    const bool overflows = to == DType::Float16 && from != to && chance.below(2) == 0;
    if (overflows)
      store_element(
          static_cast<char*>(dense.data()) + chance.below(dense.element_count()) * element_bytes(from), from,
          -7e4);
    Extents shape;
    Extents strides;
    for (const int axis : chance.order(static_cast<int>(dense.shape().size()))) {
      shape.push_back(dense.shape()[axis]);
      strides.push_back(dense.strides()[axis]);
    }
    SCOPED_TRACE(to_string(from) + " to " + to_string(to) + to_string(shape) + to_string(strides));
    const Tensor source = copy_to(dense, device).viewed_as(from, shape, strides);
    const Tensor target = allocate_tensor(to, shape, device);
    const Move move{
        target.data(), source.data(), to, from, copy_axes(target, source), !converts_exactly(from, to)};
    EXPECT_EQ(mover.move(device, {&move, 1}, 1).has_value(), overflows);
    const Tensor found = copy_to(target, Device());
    const Tensor given = dense.viewed_as(from, shape, strides);
    for (int64_t i = 0; i < found.element_count(); ++i) ASSERT_EQ(found.at(i), convert(given.at(i), to)) << i;
  }
}

Value moved_at_random(GraphBuilder& b, Value x, Chance& chance) {
  const auto axis = static_cast<int>(chance.below(x->rank()));
  const int64_t size = x->size(axis).constant();
  switch (chance.below(7)) {
    case 0: return b.pad(x, axis, chance.below(3), chance.below(4), 0.5);
    case 1: return b.concat({x, b.slice(x, axis, size - 1, size, -1)}, axis);
    case 2: {
      const int64_t start = chance.below(size);
      const int64_t step = 1 + chance.below(2);
      return b.slice(x, axis, start, 1 + chance.below((size - start - 1) / step + 1), step);
    }
    case 3: {
      Shape shape;
      int64_t rest = element_count(x->shape()).constant();
      for (const int64_t factor : {1 + chance.below(4), 1 + chance.below(6)}) {
        shape.emplace_back(std::gcd(rest, factor));
        rest /= shape.back().constant();
      }
      shape.emplace_back(rest);
      return b.transpose(b.reshape(x, shape), chance.order(3));
    }
    case 4: return b.cast(b.cast(x, chance.among(float_dtypes)), f32);
    case 5: return b.broadcast(b.slice(x, axis, 0, 1), x->shape());
    default: return b.transpose(x, chance.order(x->rank()));
  }
}

TEST_P(Conformance, RefitReachesAndRecoversWeightsHoweverTheyAreMoved) {
  Chance chance;
  std::vector<Value> parts;
  for (int count = GetParam().device.is_host() ? 200 : 16; count > 0; --count) {
    Value x = b.weight(std::to_string(count), f32, {1 + chance.below(6), 1 + chance.below(9), 4});
    for (int64_t steps = 1 + chance.below(4); steps > 0; --steps) x = moved_at_random(b, x, chance);
    parts.push_back(b.reshape(x, {element_count(x->shape())}));
  }
  b.output("all", b.concat(parts, 0));
  const Graph graph = std::move(b).finish();
  const Engine engine = compile_with_sources(graph, {}, options, MissingWeights::Allow);

  TensorMap current;
  for (const int64_t one_in : {1, 1, 3}) {
    TensorMap changes;
    for (const TensorInfo& weight : engine.weights()) {
      if (chance.below(one_in) != 0) continue;
      current[weight.name] = chance.tensor(f32, roost::evaluate(weight.shape, {}));
      changes[weight.name] = copy_to(current[weight.name], chance.below(2) == 0 ? Device() : engine.device());
    }
    engine.refit(changes, {.strict = false});
    EXPECT_TRUE(are_equal_as(f32, engine.run({}).at("all"), evaluate(graph, current).at("all")));
    with_weights(engine.state(), [&](std::span<const HeldWeight> held) {
      for (const HeldWeight& weight : held)
        EXPECT_TRUE(are_equal_as(weight.dtype, weight.read(Device()), current.at(weight.name)))
            << weight.name;
    });
  }
}

/// With every weight w, each element of y is 8 * w * (w * w) for inputs of 1.
Engine cube(GraphBuilder b, CompileOptions options) {
  const Value x = b.input("x", f32, {2, 8});
  const Value square = b.map(MapOp::Mul, {b.weight("first", f32, {8}), b.weight("second", f32, {8})});
  b.output("y", b.map(MapOp::Mul, {b.matmul(x, b.weight("matrix", f32, {8, 8})), square}));
  // The pool's own synchronisation is hidden from ThreadSanitizer.
  options.threads = 1;
  return compile_with_sources(std::move(b).finish(), {}, options, MissingWeights::Allow);
}

WeightSources all_of(double value) {
  return {{"first", filled({8}, value)}, {"matrix", filled({8, 8}, value)}, {"second", filled({8}, value)}};
}

double root_of(const Engine& engine) {
  const Tensor y = copy_to(engine.run({{"x", filled({2, 8}, 1)}}).at("y"), Device());
  return y.at(0) == y.at(15) ? std::cbrt(scalar_as<double>(y.at(0)) / 8) : 0;
}

TEST_P(Conformance, RefitsBesideEightCallersAreWhole) {
  const Engine engine = cube(std::move(b), options);
  engine.refit(all_of(2));
  std::atomic<int> mixed = 0;
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int i = 0; i < 8; ++i) {
    callers.emplace_back([&, i](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const double root = root_of(engine);
        if (std::abs(std::abs(root - 2.5) - 0.5) > 1e-4) ++mixed;
        if (i == 0)
          with_weights(engine.state(), [](std::span<const HeldWeight> held) { held[1].read(Device()); });
        std::this_thread::yield();
      }
    });
  }
  for (int turn = 0; turn < 1000; ++turn) engine.refit(all_of(2 + turn % 2));
  callers.clear();
  EXPECT_EQ(mixed, 0);
}

TEST_P(Conformance, RefitFromASourceThatFailsChangesNothing) {
  const Engine engine = cube(std::move(b), options);
  const auto spoil = [] { throw FormatError("the file has changed"); };
  WeightSources sources = all_of(3);
  sources["second"] = {f32, {8}, [] { return filled({8}, 3); }, spoil};
  EXPECT_THROW(engine.refit(sources), FormatError);
  EXPECT_THAT([&] { root_of(engine); }, ThrowsMessage<WeightError>(HasSubstr("'first', 'matrix', 'second'")));
  engine.refit(all_of(2));
  EXPECT_THROW(engine.refit(sources), FormatError);
  EXPECT_NEAR(root_of(engine), 2, 1e-4);
}

/// The CPU under another name, with memory that runs out on cue.
class Scarce final : public Backend {
 public:
  static inline int allocations_left = -1;

  std::string kind() const override { return "scarce"; }
  int device_count() override { return 0; }
  DeviceDescription describe(const Device& device, const CompileOptions&) override {
    return {device, "", ""};
  }
  std::shared_ptr<void> allocate(const Device& device, int64_t bytes) override {
    if (allocations_left-- == 0) throw DeviceError("out of memory");
    return allocate_shared(device, bytes);
  }
  std::shared_ptr<void> allocate_shared(const Device&, int64_t bytes) override {
    return cpu().allocate({}, bytes);
  }
  void copy(const Tensor& to, const Tensor& from, Stream stream) override { cpu().copy(to, from, stream); }
  bool has_kernel(const Node&, const DeviceDescription&) const override { return false; }
  int64_t panel_width(const Node&, const DeviceDescription&) const override { return 1; }
  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> symbols,
                                      const DeviceDescription& description,
                                      const CompileOptions& options) override {
    return cpu().compile(segment, symbols, description, options);
  }

 private:
  static Backend& cpu() { return backend_for(Device()); }
};

TEST(Refit, RunningOutOfMemoryAtAnyPointChangesNothing) {
  register_backend(std::make_unique<Scarce>());
  const Engine engine = cube({}, {.device = "scarce:0"});
  engine.refit(all_of(2));
  int failures = 0;
  for (;; ++failures) {
    Scarce::allocations_left = failures;
    try {
      engine.refit(all_of(3));
      break;
    } catch (const DeviceError&) {
      EXPECT_NEAR(root_of(engine), 2, 1e-4);
    }
  }
  Scarce::allocations_left = -1;
  EXPECT_GT(failures, 1);
  EXPECT_NEAR(root_of(engine), 3, 1e-4);
}

}  // namespace
}  // namespace roost::testing
