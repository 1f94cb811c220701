#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstring>
#include <thread>

#include "core/parallel.h"
#include "roost/roost.h"

namespace roost::testing {
namespace {

constexpr int64_t side = 256;

/// Enough dependent work for threads to be used: three rounds of a product and a softmax.
class CpuThreads : public ::testing::Test {
 protected:
  CpuThreads() {
    auto* elements = static_cast<float*>(x_.data());
    for (int64_t i = 0; i < side * side; ++i) elements[i] = static_cast<float>(i * i % 101) / 50 - 1;
    expected_ = engine_with(1).run({{"x", x_}}).at("y");
  }

  Engine engine_with(int threads) const {
    GraphBuilder b;
    Value y = b.input("x", DType::Float32, {side, side});
    for (int round = 0; round < 3; ++round) {
      y = b.softmax(b.matmul(y, b.weight("w", DType::Float32, {side, side})), 1);
    }
    b.output("y", y);
    return compile(std::move(b).finish(), {{"w", x_}}, {.threads = threads});
  }

  bool is_right(const Engine& engine) const {
    const Tensor found = engine.run({{"x", x_}}).at("y");
    return std::memcmp(found.data(), expected_.data(), expected_.byte_count()) == 0;
  }

 private:
  Tensor x_ = Tensor::empty(DType::Float32, {side, side});
  Tensor expected_;
};

TEST_F(CpuThreads, AnyNumberGivesTheSameBits) {
  for (const int threads : {0, 2, 3, 7}) EXPECT_TRUE(is_right(engine_with(threads))) << threads;
}

TEST_F(CpuThreads, NegativeNumberIsRefused) { EXPECT_THROW(engine_with(-1), InputError); }

TEST_F(CpuThreads, ManyCallersShareThem) {
  const Engine engine = engine_with(2);
  std::atomic<int> right = 0;
  std::vector<std::thread> callers(6);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int call = 0; call < 10; ++call) right += is_right(engine) ? 1 : 0;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right, 60);
}

TEST_F(CpuThreads, ForkedChildStartsItsOwn) {
  const Engine engine = engine_with(2);
  ASSERT_TRUE(is_right(engine));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(is_right(engine) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(is_right(engine));
}

TEST_F(CpuThreads, AffinityMaskLimitsThem) {
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_processors(), 1);
    EXPECT_TRUE(is_right(engine_with(0)));
  }).join();
}

TEST_F(CpuThreads, CallerKeepsItsSubnormalsAndRounding) {
  ASSERT_TRUE(is_right(engine_with(2)));
  const volatile float smallest = 0x1p-149F;
  EXPECT_GT(smallest * 2, 0.0F);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

}  // namespace
}  // namespace roost::testing
