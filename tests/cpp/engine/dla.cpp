#include <gmock/gmock.h>

#include "roost/backends.h"
#include "roost/roost.h"

namespace roost {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Graph negated_exponential() {
  GraphBuilder b;
  b.set_source("exp");
  const Value exponential = b.map(MapOp::Exp, {b.input("x", DType::Float16, {2})});
  b.set_source("neg");
  b.output("y", b.map(MapOp::Neg, {exponential}));
  return std::move(b).finish();
}

TEST(Dla, GpuZeroManagesEveryCore) {
  EXPECT_EQ(gpu_id("DLA:1"), 0);
  EXPECT_EQ(dla_core("dla:1"), 1);
  EXPECT_EQ(gpu_id("gpu:3"), 3);
  EXPECT_EQ(dla_core("cuda:3"), std::nullopt);
  EXPECT_EQ(gpu_id("cuda"), std::nullopt);
  EXPECT_EQ(gpu_id("opencl:4"), std::nullopt);
}

TEST(Dla, ADryRunNeedsNoHardware) {
  const Report report = dry_run(negated_exponential(), {.device = "dla:1", .fallback_device = "cuda:0"});
  ASSERT_EQ(report.fallbacks.size(), 1);
  EXPECT_EQ(report.fallbacks[0].op, "exp");
  EXPECT_EQ(report.fallbacks[0].device, Device("cuda:0"));
  EXPECT_THAT(report.fallbacks[0].reason, HasSubstr("the DLA has no layer"));
}

TEST(Dla, WithoutABackEndOnlyAFallbackDeviceRunsTheModel) {
  EXPECT_THAT([] { compile(negated_exponential(), {}, {.device = "dla:0"}); },
              ThrowsMessage<DeviceError>(HasSubstr("there is no back end for dla")));

  const Engine engine = compile(negated_exponential(), {}, {.device = "dla:0", .fallback_device = "cpu"});
  EXPECT_EQ(engine.device(), Device("cpu"));
  EXPECT_THAT(to_string(engine.report()), HasSubstr("no back end for dla:0, so it falls back to cpu"));
  EXPECT_EQ(engine.report().fallbacks.size(), 2);
  const Tensor zeros = Tensor::of(DType::Float16, {2}, std::vector<Scalar>(2, 0.0));
  EXPECT_EQ(engine.run({{"x", zeros}}).at("y").at(1), Scalar(-1.0));
}

}  // namespace
}  // namespace roost
