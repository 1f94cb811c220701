#include "frontend/aten/table.h"
#include "frontend/aten/windows.h"
#include "frontend/pooling.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term self_of(Call& call) { return {call.builder, call.self()}; }

template <int axes>
Pooling sliding(Call& call) {
  return {self_of(call), read_slidings(call, per_axis(call, "kernel_size", axes), true),
          call.flag("ceil_mode")};
}

template <int axes>
Pooling adaptive(Call& call) {
  return {self_of(call), per_axis(call, "output_size", axes)};
}

template <Pooling (*windows)(Call&)>
Value average(Call& call) {
  const Pooling pooling = windows(call);
  const Term mean = pooling.mean(call.flag("count_include_pad", true));
  const Term result =
      call.has("divisor_override") ? pooling.sum() / call.operand("divisor_override", mean->dtype()) : mean;
  return result.to(call.self()->dtype());
}

template <Pooling (*windows)(Call&)>
Item maximum(Call& call) {
  const Pooling pooling = windows(call);
  if (call.result_count() == 1) return {pooling.maximum()};
  const Shape space = pooling.space();
  return list_of({pooling.maximum(),
                  pooling.place_of_maximum(call.builder.add(op::Iota{space, 0, dense_strides(space)}))});
}

Value max_unpool(Call& call) {
  call.ignore({"stride", "padding"});
  const Shape space = call.sizes("output_size");
  return unpool(call.builder, call.self(), call.tensor("indices"), space);
}

constexpr Lowering table[] = {
    {"aten._adaptive_avg_pool2d", average<adaptive<2>>},
    {"aten._adaptive_avg_pool3d", average<adaptive<3>>},
    {"aten.adaptive_avg_pool1d", average<adaptive<1>>},
    {"aten.adaptive_avg_pool2d", average<adaptive<2>>},
    {"aten.adaptive_avg_pool3d", average<adaptive<3>>},
    {"aten.adaptive_max_pool1d", maximum<adaptive<1>>},
    {"aten.adaptive_max_pool2d", maximum<adaptive<2>>},
    {"aten.adaptive_max_pool3d", maximum<adaptive<3>>},
    {"aten.avg_pool1d", average<sliding<1>>},
    {"aten.avg_pool2d", average<sliding<2>>},
    {"aten.avg_pool3d", average<sliding<3>>},
    {"aten.max_pool1d", maximum<sliding<1>>},
    {"aten.max_pool1d_with_indices", maximum<sliding<1>>},
    {"aten.max_pool2d", maximum<sliding<2>>},
    {"aten.max_pool2d_with_indices", maximum<sliding<2>>},
    {"aten.max_pool3d", maximum<sliding<3>>},
    {"aten.max_pool3d_with_indices", maximum<sliding<3>>},
    {"aten.max_unpool2d", max_unpool},
    {"aten.max_unpool3d", max_unpool},
};

}  // namespace

std::span<const Lowering> pool_lowerings() { return table; }

}  // namespace roost::aten
