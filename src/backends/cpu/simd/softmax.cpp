#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

constexpr FloatTag tag;
constexpr int64_t lanes = hn::MaxLanes(tag);

void keep_scores(float* scores, float scale, const uint8_t* keep, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const auto flags = hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), keep + i));
    const auto hidden = hn::RebindMask(tag, flags == hn::Zero(IntTag()));
    const Floats scaled = hn::LoadU(tag, scores + i) * splat(scale);
    hn::StoreU(hn::IfThenElse(hidden, splat(-infinity), scaled), tag, scores + i);
  }
}

void scale_scores(float* scores, float scale, const float* addends, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats addend = addends != nullptr ? hn::LoadU(tag, addends + i) : splat(0);
    hn::StoreU(hn::MulAdd(hn::LoadU(tag, scores + i), splat(scale), addend), tag, scores + i);
  }
}

float exponentiate(float* scores, int64_t count, RunningSoftmax& running) {
  // Whatever a NaN does to the maximum, it reaches the sum through its own exponential.
  Floats maximum = splat(running.maximum);
  for (int64_t i = 0; i < count; i += lanes) maximum = hn::Max(maximum, hn::LoadU(tag, scores + i));
  maximum = hn::MaxOfLanes(tag, maximum);
  const Floats shift = hn::IfThenZeroElse(maximum == splat(-infinity), maximum);

  Floats sum = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats weight = exp_of_negative(hn::LoadU(tag, scores + i) - shift);
    hn::StoreU(weight, tag, scores + i);
    sum += weight;
  }
  const float correction = hn::GetLane(exp_of_negative(splat(running.maximum) - shift));
  running = {hn::GetLane(maximum), running.sum * correction + hn::GetLane(hn::SumOfLanes(tag, sum))};
  return correction;
}

}  // namespace

SoftmaxRoutines find_softmax() { return {keep_scores, scale_scores, exponentiate}; }

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_softmax);

SoftmaxRoutines softmax_routines() { return HWY_DYNAMIC_DISPATCH(find_softmax)(); }

}  // namespace roost::cpu
#endif
