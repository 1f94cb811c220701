#include "target/plan.h"

namespace roost {

std::vector<std::vector<int>> list_accesses(const Step& step) {
  if (const auto* transfer = std::get_if<TransferStep>(&step)) return {{transfer->from, transfer->to}};
  std::vector<std::vector<int>> accesses;
  if (const auto* segment = std::get_if<Segment>(&step)) {
    for (const Kernel& kernel : segment->kernels) {
      accesses.emplace_back();
      for (const Argument& argument : kernel.arguments) accesses.back().push_back(argument.buffer);
    }
    return accesses;
  }
  for (const BoundCall& call : std::get<CallSegment>(step).calls) {
    accesses.emplace_back();
    for (const auto* slots : {&call.operands, &call.results}) {
      for (const BoundCall::Slot& slot : *slots) {
        if (slot.buffer >= 0) accesses.back().push_back(slot.buffer);
      }
    }
  }
  return accesses;
}

const Device* device_of(const Step& step) {
  if (const auto* segment = std::get_if<Segment>(&step)) return &segment->device;
  const auto* calls = std::get_if<CallSegment>(&step);
  return calls != nullptr ? &calls->device : nullptr;
}

}  // namespace roost
